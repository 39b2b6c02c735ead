//! Changing a request that a service has refused.
//!
//! Each change only takes something away or narrows it, so a request is resent a few times at most.

use std::collections::{BTreeMap, BTreeSet};

use bingo_sdk::{Adaptation, BlobId, Effort};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::Quirk;

/// The fields that a request can do without, as paths, with the words in which services name them.
const OPTIONAL: [(&str, &[&str]); 9] = [
    ("reasoning.summary", &["reasoning.summary", "reasoning summaries"]),
    ("thinking.display", &["thinking.display", "thinking.adaptive.display"]),
    ("stream_options", &["stream_options"]),
    ("prompt_cache_key", &["prompt_cache_key"]),
    ("include", &["encrypted content is not supported", "'include'"]),
    ("output_config", &["output_config", "the effort parameter"]),
    ("thinking", &["adaptive thinking", "thinking.type", "support thinking"]),
    ("reasoning_effort", &["reasoning_effort", "reasoningeffort", "support thinking"]),
    ("reasoning", &["reasoning.effort", "'reasoning'"]),
];

/// Past so many images, Anthropic takes only small ones.
const FEW_IMAGES: usize = 20;

/// What a session has learned of one model. It is journaled, so its fields are a format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Adaptations {
    /// Fields to leave out, such as `reasoning.summary`.
    pub(crate) without: BTreeSet<String>,
    pub(crate) quirks: Vec<Quirk>,
    /// The only efforts to send.
    pub(crate) efforts: Option<Vec<Effort>>,
    /// It takes tools only with its reasoning turned off.
    pub(crate) never_reasons: bool,
    pub(crate) most_output: Option<u64>,
    /// The newest are sent.
    pub(crate) most_images: Option<usize>,
    pub(crate) hidden_images: BTreeSet<BlobId>,
    pub(crate) most_tools: Option<usize>,
    pub(crate) no_late_tools: bool,
    /// Signed reasoning goes back only to a request with the same number.
    pub(crate) signature_epoch: u32,
}

/// What a request held that a service may refuse.
#[derive(Default)]
pub(crate) struct Sent {
    pub(crate) adaptations: Adaptations,
    pub(crate) effort: Option<Effort>,
    /// Oldest first.
    pub(crate) images: Vec<BlobId>,
    pub(crate) tools: usize,
    pub(crate) has_late_tools: bool,
    pub(crate) has_signatures: bool,
    /// The paths of its fields to a depth of two, each with its value if that is a number.
    pub(crate) fields: BTreeMap<String, Option<u64>>,
}

/// A service's words for what it refuses, in lower case, with the parameter that it names.
struct Refusal<'a>(&'a str);

impl Refusal<'_> {
    fn has(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }

    fn has_word(&self, words: &[&str]) -> bool {
        self.0.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
    }

    /// The number that it gives as a limit, if that is below `sent`.
    fn limit_below(&self, sent: u64, least: u64) -> Option<u64> {
        let leads = ["at most", "maximum", "up to", "<=", ">", "equal to", "limit"];
        let rests = leads.iter().flat_map(|lead| self.0.split(lead).skip(1));
        let numbers = rests.filter_map(|rest| {
            rest.split(|c: char| !c.is_ascii_digit()).find_map(|it| it.parse().ok())
        });
        numbers.filter(|number| (least..sent).contains(number)).min()
    }
}

type Mend = fn(&Sent, &Refusal<'_>, &mut Adaptations) -> Option<String>;

impl Sent {
    /// The change that `words` call for, if there is one that has not been made.
    pub(crate) fn adapt(&self, words: &str, is_server_error: bool) -> Option<Adaptation> {
        let words = words.to_lowercase();
        let mends: [Mend; 7] = [images, signatures, roles, effort, tools, output, field];
        // A server error is usually temporary, and calls for no change. But local servers also
        // give one for a request that their chat template cannot take.
        if is_server_error
            && !Refusal(&words).has(&["roles must alternate", "input is not supported"])
        {
            return None;
        }
        mends.into_iter().find_map(|mend| {
            let mut next = self.adaptations.clone();
            let change = mend(self, &Refusal(&words), &mut next)?;
            (next != self.adaptations).then(|| Adaptation::new(json!(next), change))
        })
    }
}

fn images(sent: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    let count = sent.images.len();
    if count == 0 || !refusal.has_word(&["image", "images", "multimodal", "vision"]) {
        return None;
    }
    let takes_none = [
        "not support image",
        "n't support image",
        "support vision",
        "support image input",
        "input is not supported",
        "images are not supported",
        "only supported by certain",
        "unknown variant",
        "multimodal",
    ];
    if refusal.has(&takes_none) {
        next.most_images = Some(0);
        return Some("sends no images".into());
    }
    let most = if refusal.has(&["many-image", "dimensions"]) && count > FEW_IMAGES {
        FEW_IMAGES
    } else if refusal.has(&["too many", "at most", "number of images"]) {
        refusal.limit_below(count as u64, 1).map_or(count / 2, |most| most as usize)
    } else {
        next.hidden_images.extend(sent.images.iter().cloned());
        return Some("sends none of the images so far".into());
    };
    next.most_images = Some(most);
    Some(format!("sends only the newest {most} images"))
}

fn signatures(sent: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    let phrases =
        ["signature", "invalid_encrypted_content", "could not be verified", "`redacted_thinking`"];
    if !sent.has_signatures || !refusal.has(&phrases) {
        return None;
    }
    next.signature_epoch += 1;
    Some("sends none of the earlier reasoning".into())
}

fn roles(_: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    let phrases = ["roles must alternate", "successive user", "role 'user' after role 'tool'"];
    if !refusal.has(&phrases) || next.quirks.contains(&Quirk::AlternatingRoles) {
        return None;
    }
    next.quirks.extend([Quirk::AlternatingRoles, Quirk::NoUserAfterTool]);
    Some("sends messages in strict turns".into())
}

fn effort(sent: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    if refusal.has(&["tools with reasoning_effort"]) {
        // If the service has ruled `none` out too, its two refusals would undo each other for ever.
        if next.efforts.as_ref().is_some_and(|all| !all.contains(&Effort::None)) {
            return None;
        }
        next.never_reasons = true;
        return Some("sends the effort `none`".into());
    }
    let refused = sent.effort.as_ref().filter(|_| refusal.has(&["effort"]))?;
    let is_left =
        |it: &Effort| it != refused && next.efforts.as_ref().is_none_or(|all| all.contains(it));
    let left = Vec::from_iter(Effort::WORDS.iter().flat_map(|word| word.parse()).filter(is_left));
    let named = Vec::from_iter(left.iter().filter(|it| refusal.has_word(&[it.as_str()])).cloned());
    // If it names only what it refuses, the others are still worth a try.
    let left = if named.is_empty() && refusal.has_word(&[refused.as_str()]) { left } else { named };
    let list = Vec::from_iter(left.iter().map(Effort::as_str)).join(", ");
    next.efforts = Some(left);
    next.never_reasons = false;
    (!list.is_empty()).then(|| format!("sends only the efforts {list}"))
}

fn tools(sent: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    if sent.has_late_tools && refusal.has(&["defer_loading", "tool_reference", "additional_tools"])
    {
        next.no_late_tools = true;
        return Some("sends all tools at the start".into());
    }
    let is_too_many = refusal.has(&["tools", "function"])
        && refusal.has(&["too long", "too many", "maximum", "at most"]);
    let most = refusal.limit_below(sent.tools as u64, 16).filter(|_| is_too_many)?;
    next.most_tools = Some(most as usize);
    Some(format!("sends only {most} of the {} tools", sent.tools))
}

fn output(sent: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    if sent.fields.contains_key("max_tokens") && refusal.has(&["use 'max_completion_tokens'"]) {
        if !next.quirks.contains(&Quirk::MaxCompletionTokens) {
            next.quirks.push(Quirk::MaxCompletionTokens);
        }
        return Some("sends `max_completion_tokens`".into());
    }
    let names = ["max_tokens", "max_output_tokens", "max_completion_tokens"];
    let limit = names.iter().find_map(|name| *sent.fields.get(*name)?)?;
    let most = refusal.limit_below(limit, 1024).filter(|_| refusal.has(&names))?;
    next.most_output = Some(most);
    Some(format!("sends an output limit of {most} tokens"))
}

fn field(sent: &Sent, refusal: &Refusal<'_>, next: &mut Adaptations) -> Option<String> {
    let (path, _) = OPTIONAL
        .iter()
        .find(|(path, names)| sent.fields.contains_key(*path) && refusal.has(names))?;
    next.without.insert((*path).into());
    Some(format!("sends no `{path}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NO_TOOLS: &str = "Function tools with reasoning_effort are not supported for this model.";
    const NO_NONE: &str = "'reasoning_effort' does not support 'none'. Use 'low' or 'high'.";

    /// A request that has all that a service may refuse, but for what `adaptations` take away.
    fn request(adaptations: &Adaptations) -> Sent {
        let mut images = Vec::from_iter((0..4_u8).map(|byte| BlobId::of(&[byte])));
        images.retain(|image| !adaptations.hidden_images.contains(image));
        images.truncate(adaptations.most_images.unwrap_or(usize::MAX));
        let effort = match &adaptations.efforts {
            _ if adaptations.never_reasons => Some(Effort::None),
            Some(efforts) => efforts.last().cloned(),
            None => Some(Effort::High),
        };
        let mut fields = BTreeMap::from([
            ("max_tokens".to_owned(), adaptations.most_output.or(Some(64_000))),
            ("reasoning_effort".to_owned(), None),
            ("stream_options".to_owned(), None),
        ]);
        fields.retain(|path, _| !adaptations.without.contains(path));
        Sent {
            adaptations: adaptations.clone(),
            effort,
            images,
            tools: adaptations.most_tools.unwrap_or(200),
            has_late_tools: !adaptations.no_late_tools,
            has_signatures: adaptations.signature_epoch == 0,
            fields,
        }
    }

    fn after(refusal: &str, adaptations: &Adaptations) -> Option<Adaptations> {
        let adaptation = request(adaptations).adapt(refusal, false)?;
        Some(serde_json::from_value(adaptation.state).unwrap())
    }

    #[test]
    fn a_model_that_takes_tools_with_no_effort_not_even_none_is_sent_no_effort() {
        let mut adaptations = Adaptations::default();
        for refusal in [NO_TOOLS, NO_NONE, NO_TOOLS] {
            adaptations = after(refusal, &adaptations).unwrap();
        }
        assert!(adaptations.without.contains("reasoning_effort"));
        assert_eq!(after(NO_TOOLS, &adaptations), None);
    }

    #[test]
    fn fuzz_refusals() {
        let both = format!("{NO_TOOLS}\n{NO_NONE}");
        let corpus = [
            both.as_str(),
            "At most 2 images may be provided.\nInvalid signature in thinking block",
            "'tools': array too long, maximum length 128\nUnknown field defer_loading",
            "max_tokens: 64000 > 8192\nUse 'max_completion_tokens' instead.",
            "Conversation roles must alternate\nExtra inputs are not permitted: stream_options",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            let mut present = Adaptations::default();
            let mut earlier = Vec::new();
            while let Some(next) = text.lines().find_map(|refusal| after(refusal, &present)) {
                earlier.push(std::mem::replace(&mut present, next));
                assert!(!earlier.contains(&present), "the changes go in a circle: {present:?}");
            }
        });
    }
}
