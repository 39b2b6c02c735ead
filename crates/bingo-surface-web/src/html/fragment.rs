//! The parts of a page that the socket replaces.

use std::hash::{DefaultHasher, Hash, Hasher};

use maud::{Markup, Render, html};

pub(crate) struct Fragment {
    pub(crate) id: String,
    /// A hash of the content. The script keeps an element whose version is unchanged, so that what
    /// was typed in it is not lost.
    pub(crate) version: u64,
    pub(crate) html: Markup,
}

pub(crate) struct List {
    pub(crate) id: &'static str,
    pub(crate) fragments: Vec<Fragment>,
}

impl Fragment {
    pub(crate) fn new(id: impl Into<String>, content: Markup) -> Self {
        let id = id.into();
        let mut hasher = DefaultHasher::new();
        content.0.hash(&mut hasher);
        let version = hasher.finish();
        let html = html! { div id=(id) data-version=(version) { (content) } };
        Self { id, version, html }
    }
}

impl List {
    pub(crate) fn new(id: &'static str, fragments: impl IntoIterator<Item = Fragment>) -> Self {
        Self { id, fragments: fragments.into_iter().collect() }
    }

    pub(crate) fn single(id: &'static str, content: Markup) -> Self {
        if content.0.is_empty() {
            return Self::new(id, []);
        }
        Self::new(id, [Fragment::new(format!("{id}-content"), content)])
    }
}

impl Render for List {
    fn render(&self) -> Markup {
        html! {
            div id=(self.id) {
                @for fragment in &self.fragments { (fragment.html) }
            }
        }
    }
}
