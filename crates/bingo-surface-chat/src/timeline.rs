//! Folds a session's frames into the messages that a chat should show.
//!
//! Only durable frames begin a message, and they give it its key. At a point of rest no message can
//! change any more, so a replay from there gives the same messages under the same keys.

use bingo_sdk::{
    Body, CallKind, Code, Event, Frame, IntentId, Interaction, InteractionId, InterruptReason,
    Item, ItemId, ItemStatus, Level, Origin, Outcome, Part, Seq, SessionState, TurnStatus,
};

use crate::markup::literal;
use crate::record::Position;
use crate::{question, wording};

pub(crate) struct Timeline {
    /// Folded from the point where the replay began.
    pub(crate) session: SessionState,
    /// How the ids of this conversation's messages begin, as intents.
    ours: String,
    pub(crate) blocks: Vec<Block>,
    /// The last frame that was folded.
    pub(crate) seq: Seq,
    /// The latest point of rest.
    pub(crate) rest: Seq,
}

/// One message, before it is split.
pub(crate) struct Block {
    pub(crate) key: String,
    /// The point of rest before it.
    pub(crate) from: Seq,
    /// It is final, and the platform shows it so.
    pub(crate) delivered: bool,
    content: Content,
}

enum Content {
    Reply(Reply),
    Question { interaction: Box<Interaction>, outcome: Option<String> },
    Fixed(String),
}

/// What a turn says, up to its end or to a question.
#[derive(Default)]
struct Reply {
    passages: Vec<Passage>,
    calls: Vec<ItemId>,
    activity: Option<String>,
    /// Whether a call has begun since the last text did.
    working: bool,
    interruption: Option<InterruptReason>,
    ending: Option<String>,
    /// What comes next belongs in another message.
    sealed: bool,
}

struct Passage {
    item: ItemId,
    /// While the item is open, its text is in the session's state.
    text: Option<String>,
}

impl Passage {
    fn text<'a>(&'a self, session: &'a SessionState) -> &'a str {
        match (&self.text, session.items.get(self.item).map(|item| &item.body)) {
            (Some(text), _) | (None, Some(Body::Assistant { text })) => text,
            _ => "",
        }
    }
}

impl Reply {
    fn paragraphs<'a>(&'a self, session: &'a SessionState) -> impl Iterator<Item = &'a str> {
        let texts = self.passages.iter().map(|passage| passage.text(session));
        texts.chain(self.ending.as_deref()).map(str::trim_end).filter(|text| !text.is_empty())
    }
}

impl Block {
    pub(crate) fn is_final(&self) -> bool {
        match &self.content {
            Content::Reply(reply) => {
                reply.sealed && reply.passages.iter().all(|it| it.text.is_some())
            }
            Content::Question { outcome, .. } => outcome.is_some(),
            Content::Fixed(_) => true,
        }
    }

    pub(crate) fn open_question(&self) -> Option<&Interaction> {
        match &self.content {
            Content::Question { interaction, outcome: None } => Some(interaction),
            _ => None,
        }
    }

    /// A finished reply loses its line of activity, unless that is all that a sent one has.
    pub(crate) fn text(&self, session: &SessionState, was_sent: bool) -> String {
        match &self.content {
            Content::Fixed(text) => text.clone(),
            Content::Question { interaction, outcome } => {
                question::text(interaction, outcome.as_deref())
            }
            Content::Reply(reply) => {
                let mut paragraphs: Vec<_> = reply.paragraphs(session).collect();
                let is_bare = paragraphs.is_empty();
                let shows_activity =
                    if self.is_final() { is_bare && was_sent } else { is_bare || reply.working };
                if shows_activity {
                    paragraphs.extend(reply.activity.as_deref());
                }
                paragraphs.join("\n\n")
            }
        }
    }
}

impl Timeline {
    pub(crate) fn new(ours: String, position: Option<&Position>) -> Self {
        let since = position.map_or(0, |position| position.since);
        let session = SessionState::new(position.map_or(0.into(), |position| position.session));
        let mut timeline = Self { ours, session, blocks: Vec::new(), seq: since, rest: since };
        if let Some(position) = position {
            for interaction in &position.asked {
                timeline.ask(interaction);
            }
        }
        timeline
    }

    /// The platform's id for the message of this conversation that `intent` carries.
    pub(crate) fn message<'a>(&self, intent: &'a IntentId) -> Option<&'a str> {
        intent.as_str().strip_prefix(&self.ours)
    }

    pub(crate) fn apply(&mut self, frame: &Frame) {
        self.seq = frame.seq;
        self.session.apply(frame);
        match &frame.event {
            Event::TurnRetrying { dropped, .. } => {
                for reply in replies(&mut self.blocks) {
                    reply.passages.retain(|passage| !dropped.contains(&passage.item));
                }
            }
            Event::TurnCompleted { status, .. } => self.end_turn(frame, status),
            Event::QueuePaused { .. } => self.say(frame, wording::PAUSED.into()),
            Event::InteractionOpened { interaction } => self.ask(interaction),
            Event::InteractionResolved { id, answer, by } => {
                self.resolve(*id, &question::outcome(answer, by));
            }
            Event::InteractionCancelled { id, .. } => self.resolve(*id, "No longer asked."),
            Event::IntentAck { intent, outcome: Outcome::Rejected { message, .. } }
                if self.message(intent).is_some() =>
            {
                self.say(frame, wording::problem("Not done", message));
            }
            event => {
                if let Some(item) = event.item() {
                    self.item(frame, item);
                }
            }
        }
        if frame.event.is_durable() && self.blocks.iter().rev().all(Block::is_final) {
            self.rest = frame.seq;
        }
    }

    /// Makes every message final, since no more frames will come.
    pub(crate) fn abandon(&mut self) {
        self.finish_replies();
        for block in &mut self.blocks {
            if let Content::Question { outcome, .. } = &mut block.content {
                outcome.get_or_insert_with(|| "No longer asked here.".into());
            }
        }
    }

    fn item(&mut self, frame: &Frame, item: &Item) {
        let is_ours = item.intent.as_ref().is_some_and(|intent| self.message(intent).is_some());
        match &item.body {
            Body::Assistant { text } => self.write(frame, item, text.clone()),
            Body::ToolCall(call) if item.status == ItemStatus::Running => {
                let reply = self.reply(frame);
                if !reply.calls.contains(&item.id) {
                    reply.calls.push(item.id);
                    reply.activity = Some(wording::activity(call, reply.calls.len()));
                    reply.working = true;
                }
            }
            _ if item.is_open() => {}
            Body::ToolCall(call) if call.label().kind == CallKind::Execute => {
                if let (Some(Origin::User { .. }), Some(text)) =
                    (&call.origin, wording::output(call))
                {
                    self.write(frame, item, text);
                }
            }
            Body::Interruption { reason } if item.turn.is_some() => {
                self.reply(frame).interruption = Some(reason.clone());
            }
            Body::User { parts, origin: Origin::User { name, .. } } if !is_ours => {
                self.seal_replies();
                let text = wording::cut(&Part::plain_text(parts), wording::PAGE, literal);
                self.say(frame, format!("**{}** wrote:\n\n{text}", wording::glimpse(name)));
            }
            Body::Action { name, view, .. } if is_ours && name == "help" => {
                self.say(frame, format!("{}\n\n{}", wording::view(view), wording::CHAT_COMMANDS));
            }
            Body::Action { view, .. } if is_ours => self.say(frame, wording::view(view)),
            Body::Rewind { view, .. } if item.status == ItemStatus::Completed => {
                self.say(frame, wording::view(view));
            }
            Body::Compaction { .. } if is_ours && item.status == ItemStatus::Completed => {
                self.say(frame, "The older history is now a summary.".into());
            }
            Body::Notice { level, code, text, .. }
                if *level != Level::Info || matches!(code, Code::Rule | Code::Goal) =>
            {
                self.say(frame, wording::cut(text, wording::EXCERPT, literal));
            }
            _ => {}
        }
    }

    fn write(&mut self, frame: &Frame, item: &Item, text: String) {
        let written = Passage { item: item.id, text: (!item.is_open()).then_some(text) };
        if let Some(passage) = self.passage(item.id) {
            *passage = written;
        } else {
            let reply = self.reply(frame);
            reply.passages.push(written);
            reply.working = false;
        }
    }

    fn end_turn(&mut self, frame: &Frame, status: &TurnStatus) {
        self.reply(frame);
        self.finish_replies();
        let Some(reply) = replies(&mut self.blocks).next() else { return };
        let is_silent = reply.paragraphs(&self.session).next().is_none();
        reply.ending = wording::ending(status, reply.interruption.as_ref())
            .or_else(|| is_silent.then(|| "Done.".into()));
    }

    fn seal_replies(&mut self) {
        for reply in replies(&mut self.blocks) {
            reply.sealed = true;
        }
    }

    fn finish_replies(&mut self) {
        for reply in replies(&mut self.blocks) {
            reply.sealed = true;
            for passage in reply.passages.iter_mut().filter(|it| it.text.is_none()) {
                passage.text = Some(passage.text(&self.session).into());
            }
        }
    }

    fn ask(&mut self, interaction: &Interaction) {
        self.seal_replies();
        let key = format!("{}@{}", interaction.id, self.seq);
        let interaction = Box::new(interaction.clone());
        self.push(key, Content::Question { interaction, outcome: None });
    }

    fn resolve(&mut self, id: InteractionId, how: &str) {
        for block in &mut self.blocks {
            if let Content::Question { interaction, outcome } = &mut block.content
                && interaction.id == id
            {
                *outcome = Some(how.into());
            }
        }
    }

    fn say(&mut self, frame: &Frame, text: String) {
        self.push(key(frame), Content::Fixed(text));
    }

    fn push(&mut self, key: String, content: Content) {
        self.blocks.push(Block { key, from: self.rest, delivered: false, content });
    }

    /// The reply that takes what comes next. `frame` begins one if there is none.
    fn reply(&mut self, frame: &Frame) -> &mut Reply {
        if replies(&mut self.blocks).next().is_none_or(|reply| reply.sealed) {
            self.push(key(frame), Content::Reply(Reply::default()));
        }
        replies(&mut self.blocks).next().expect("there is one by now")
    }

    fn passage(&mut self, item: ItemId) -> Option<&mut Passage> {
        let mut passages =
            replies(&mut self.blocks).flat_map(|reply| reply.passages.iter_mut().rev());
        passages.find(|passage| passage.item == item)
    }
}

fn key(frame: &Frame) -> String {
    format!("{}@{}", frame.session, frame.seq)
}

/// The newest first.
fn replies(blocks: &mut [Block]) -> impl Iterator<Item = &mut Reply> {
    blocks.iter_mut().rev().filter_map(|block| match &mut block.content {
        Content::Reply(reply) => Some(reply),
        _ => None,
    })
}
