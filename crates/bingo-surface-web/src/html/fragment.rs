//! The parts of a page that the socket replaces.

use std::hash::{DefaultHasher, Hash, Hasher};

use maud::{Markup, Render, html};

pub(crate) struct Fragment {
    pub(crate) id: String,
    /// The script leaves an element alone that has this version, with whatever is typed in it.
    pub(crate) version: u64,
    pub(crate) html: Markup,
}

pub(crate) struct List {
    pub(crate) id: &'static str,
    pub(crate) fragments: Vec<Fragment>,
}

impl Fragment {
    pub(crate) fn new(id: impl Into<String>, content: Markup) -> Self {
        let (id, mut hasher) = (id.into(), DefaultHasher::new());
        content.0.hash(&mut hasher);
        let version = hasher.finish();
        Self { html: html! { div id=(id) data-version=(version) { (content) } }, id, version }
    }
}

impl List {
    pub(crate) fn new(id: &'static str, fragments: impl IntoIterator<Item = Fragment>) -> Self {
        Self { id, fragments: fragments.into_iter().collect() }
    }

    pub(crate) fn single(id: &'static str, content: Markup) -> Self {
        Self::new(
            id,
            (!content.0.is_empty()).then(|| Fragment::new(format!("{id}-content"), content)),
        )
    }
}

impl Render for List {
    fn render(&self) -> Markup {
        html! { div id=(self.id) { @for fragment in &self.fragments { (fragment.html) } } }
    }
}
