//! Parses HTML within a fixed amount of memory.
//!
//! The standard has a parser reopen every unclosed `<b>` or `<a>` in each later paragraph, so a
//! small page can stand for a tree of any size. The tree is therefore weighed while it is built.

use std::borrow::Cow;
use std::cell::Cell;

use html5ever::tendril::{StrTendril, TendrilSink};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, Tracer, TreeSink};
use html5ever::{Attribute, ExpandedName, QualName};
use markup5ever_rcdom::{Handle, RcDom};
use tokio_util::sync::CancellationToken;

const MAX_BYTES: usize = 96 << 20;
/// About what a node takes, together with the text nodes next to it.
const NODE_BYTES: usize = 300;
/// The parser searches its open elements for each tag, so with more it takes quadratic time.
const MAX_OPEN: usize = 512;
/// How many bytes are parsed between two checks.
const STEP: usize = 1024;

/// Gives `None` for a page that is past a limit, and once `abandoned` is cancelled.
pub(super) fn parse(mut html: &str, abandoned: &CancellationToken) -> Option<Handle> {
    let mut parser = html5ever::parse_document(Weighed::default(), Default::default());
    while !html.is_empty() {
        let (step, rest) = html.split_at(html.ceil_char_boundary(STEP));
        parser.process(step.into());
        html = rest;
        let builder = &parser.tokenizer.sink;
        let open = Count::default();
        builder.trace_handles(&open);
        if builder.sink.is_too_large() || open.0.get() > MAX_OPEN || abandoned.is_cancelled() {
            return None;
        }
    }
    Some(parser.finish())
}

#[derive(Default)]
struct Count(Cell<usize>);

impl Tracer for Count {
    type Handle = Handle;

    fn trace_handle(&self, _: &Handle) {
        self.0.update(|count| count + 1);
    }
}

#[derive(Default)]
struct Weighed {
    dom: RcDom,
    bytes: Cell<usize>,
}

impl Weighed {
    fn is_too_large(&self) -> bool {
        self.bytes.get() > MAX_BYTES
    }
}

impl TreeSink for Weighed {
    type Handle = Handle;
    type Output = Handle;
    type ElemName<'a> = ExpandedName<'a>;

    fn create_element(&self, name: QualName, attrs: Vec<Attribute>, flags: ElementFlags) -> Handle {
        let attributes = attrs.len() * size_of::<Attribute>();
        self.bytes.update(|bytes| bytes + NODE_BYTES + attributes);
        // The page will be given up, but the rest of this step could still copy many attributes.
        let attrs = if self.is_too_large() { Vec::new() } else { attrs };
        self.dom.create_element(name, attrs, flags)
    }

    fn create_comment(&self, text: StrTendril) -> Handle {
        self.bytes.update(|bytes| bytes + NODE_BYTES);
        self.dom.create_comment(text)
    }

    fn create_pi(&self, target: StrTendril, data: StrTendril) -> Handle {
        self.bytes.update(|bytes| bytes + NODE_BYTES);
        self.dom.create_pi(target, data)
    }

    // `RcDom` would keep every one of them.
    fn parse_error(&self, _: Cow<'static, str>) {}

    fn finish(self) -> Handle {
        self.dom.document
    }

    fn get_document(&self) -> Handle {
        self.dom.get_document()
    }

    fn elem_name<'a>(&'a self, target: &'a Handle) -> ExpandedName<'a> {
        self.dom.elem_name(target)
    }

    fn append(&self, parent: &Handle, child: NodeOrText<Handle>) {
        self.dom.append(parent, child);
    }

    fn append_based_on_parent_node(
        &self,
        element: &Handle,
        previous: &Handle,
        child: NodeOrText<Handle>,
    ) {
        self.dom.append_based_on_parent_node(element, previous, child);
    }

    fn append_before_sibling(&self, sibling: &Handle, child: NodeOrText<Handle>) {
        self.dom.append_before_sibling(sibling, child);
    }

    fn append_doctype_to_document(&self, name: StrTendril, public: StrTendril, system: StrTendril) {
        self.dom.append_doctype_to_document(name, public, system);
    }

    fn get_template_contents(&self, target: &Handle) -> Handle {
        self.dom.get_template_contents(target)
    }

    fn same_node(&self, one: &Handle, other: &Handle) -> bool {
        self.dom.same_node(one, other)
    }

    fn set_quirks_mode(&self, mode: QuirksMode) {
        self.dom.set_quirks_mode(mode);
    }

    fn add_attrs_if_missing(&self, target: &Handle, attrs: Vec<Attribute>) {
        self.dom.add_attrs_if_missing(target, attrs);
    }

    fn remove_from_parent(&self, target: &Handle) {
        self.dom.remove_from_parent(target);
    }

    fn reparent_children(&self, node: &Handle, new_parent: &Handle) {
        self.dom.reparent_children(node, new_parent);
    }

    fn is_mathml_annotation_xml_integration_point(&self, target: &Handle) -> bool {
        self.dom.is_mathml_annotation_xml_integration_point(target)
    }
}
