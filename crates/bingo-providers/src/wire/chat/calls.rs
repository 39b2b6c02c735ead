//! Sorts fragments into calls.
//!
//! Servers disagree on what tells calls apart. The index may be missing or always 0, and the id
//! and name may be missing, empty or repeated on every fragment.

use serde::Deserialize;
use serde_json::{Value, json};

use super::LONGEST_ID;
use crate::wire::Reply;
use crate::wire::prompt::is_plain;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Fragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    /// Holds Gemini's signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Function {
    name: Option<String>,
    /// A piece of JSON text, though some servers send the object itself.
    arguments: Value,
}

#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

#[derive(Default)]
struct Call {
    index: Option<i64>,
    id: String,
    name: String,
    /// It starts once it has a name, and its input waits in `held` until then.
    block: Option<u32>,
    held: String,
    extra_content: Option<Value>,
    object: ObjectEnd,
    /// Its name came again after its input was whole: an echo, or a second call of that tool.
    named_again: bool,
}

impl Calls {
    pub(super) fn add(&mut self, fragment: Fragment, reply: &mut Reply) {
        let Fragment { index, id, function, extra_content } = fragment;
        let Function { name, arguments } = function.unwrap_or_default();
        let id = id.unwrap_or_default();
        let mut name = name.unwrap_or_default();
        let more = match arguments {
            Value::Null => String::new(),
            Value::String(more) => more,
            whole => whole.to_string(),
        };

        let mut at = self.find(index, &id);
        if let Some(call) = at.map(|at| &mut self.0[at]) {
            call.named_again |= call.object.is_reached() && !name.is_empty();
            if call.is_followed_by(&id, &name, &more) {
                at = None;
                if name.is_empty() {
                    name.clone_from(&call.name);
                }
            }
        }
        let at = at.unwrap_or_else(|| {
            reply.kept.block();
            self.0.push(Call { index, ..Call::default() });
            self.0.len() - 1
        });

        let call = &mut self.0[at];
        for (first, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if first.is_empty() {
                reply.kept.text(&given);
                *first = given;
            }
        }
        if let (None, Some(extra)) = (&call.extra_content, extra_content) {
            reply.kept.json(&extra);
            call.extra_content = Some(extra);
        }
        call.object.scan(&more);
        call.held.push_str(&more);
        if call.name.is_empty() {
            reply.kept.text(&more);
        } else {
            call.flush(reply);
        }
    }

    /// The latest call that a fragment could belong to.
    fn find(&self, index: Option<i64>, id: &str) -> Option<usize> {
        let in_place = |call: &Call| index.is_none() || call.index == index;
        let same_id = |call: &Call| in_place(call) && !id.is_empty() && call.id == id;
        self.0.iter().rposition(same_id).or_else(|| self.0.iter().rposition(in_place))
    }

    /// Ends every call. The first takes `shared`, the fields of the reply as a whole.
    pub(super) fn end(&mut self, shared: &mut Option<Value>, reply: &mut Reply) {
        for mut call in self.0.drain(..) {
            call.flush(reply);
            let mut fields = shared.take();
            if let Some(extra) = call.extra_content {
                fields.get_or_insert_default()["extra_content"] = extra;
            }
            // An odd id is marked as this model's own, so that it goes back unchanged.
            let odd = (!is_plain(&call.id, LONGEST_ID)).then(|| json!({}));
            reply.end(call.block, fields.or(odd));
        }
    }
}

impl Call {
    /// Whether a fragment in this call's place starts another.
    fn is_followed_by(&self, id: &str, name: &str, more: &str) -> bool {
        let differs = |own: &str, given: &str| !own.is_empty() && !given.is_empty() && own != given;
        let same_id = !id.is_empty() && id == self.id;
        let whole = self.object.is_reached();
        (differs(&self.id, id) && !name.is_empty())
            || (differs(&self.name, name) && (whole || !same_id))
            || (self.named_again && more.trim_start().starts_with('{'))
    }

    fn flush(&mut self, reply: &mut Reply) {
        let block = *self.block.get_or_insert_with(|| reply.start_call(&self.id, &self.name));
        reply.delta(block, &self.held);
        self.held.clear();
    }
}

/// Follows JSON text just far enough to know when its outermost object has closed.
#[derive(Default)]
struct ObjectEnd {
    opened: bool,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl ObjectEnd {
    fn scan(&mut self, more: &str) {
        for byte in more.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' => {
                    self.opened = true;
                    self.depth += 1;
                }
                b'}' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    fn is_reached(&self) -> bool {
        self.opened && self.depth == 0
    }
}
