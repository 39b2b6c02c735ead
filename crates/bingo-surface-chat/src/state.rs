//! All that a conversation knows, and what follows from it. Nothing here waits or does I/O.

use std::collections::HashSet;
use std::mem;

use bingo_sdk::{Body, Event, Frame, IntentId, Interaction, InteractionId};

use crate::delivery::Step;
use crate::platform::{Action, Arrival, Fault, Post, Sent};
use crate::record::{Note, Position, Record};
use crate::timeline::Timeline;
use crate::{question, wording};

/// How the key of a note about a refused part starts.
const GAP: &str = "gap:";

pub(crate) struct State {
    channel: &'static str,
    pub(crate) record: Record,
    pub(crate) timeline: Timeline,
    /// The timeline has caught up with its session. Until then only what is final may be shown.
    pub(crate) live: bool,
    /// A send is under way, so people may see a message whose id is not known yet.
    pub(crate) sending: bool,
    /// Each arrival that was waiting before a question was shown, and so is no answer to it.
    pub(crate) early: HashSet<(String, InteractionId)>,
}

impl State {
    pub(crate) fn new(channel: &'static str, record: Record) -> Self {
        let timeline = timeline(channel, &record);
        Self { channel, record, timeline, live: false, sending: false, early: HashSet::new() }
    }

    /// A press has a name of its own, so that one which comes too late is rejected in silence.
    pub(crate) fn intent(&self, arrival: &Arrival) -> IntentId {
        let kind = if matches!(arrival.action, Action::Chose { .. }) { "-choice" } else { "" };
        format!("{}{kind}:{}:{}", self.channel, self.record.place.chat, arrival.id).into()
    }

    /// Says whether the record has changed in a way that should be stored.
    pub(crate) fn apply(&mut self, frame: &Frame) -> bool {
        self.timeline.apply(frame);
        if let Event::InteractionOpened { .. } = frame.event {
            self.note_early();
        }
        let (intent, next) = match (&frame.event, frame.event.item()) {
            (Event::IntentAck { intent, .. }, _) => (Some(intent), None),
            (_, Some(item)) => match item.body {
                Body::Action { session, .. } => (item.intent.as_ref(), session),
                _ => return false,
            },
            _ => return false,
        };
        let mut waiting = self.record.waiting.iter();
        let Some(arrival) = waiting.find(|arrival| Some(&self.intent(arrival)) == intent) else {
            return false;
        };
        self.record.serve(&arrival.id.clone());
        if let Some(next) = next {
            self.move_to(Some(Position::own(next)));
            self.record.home = None;
        }
        true
    }

    /// A replay may bring a question that was shown long ago.
    fn note_early(&mut self) {
        let newest = self.questions().next();
        let unseen = newest.filter(|(key, _)| self.record.messages(key).count() == 0);
        let Some(question) = unseen.map(|(_, asked)| asked.id) else { return };
        let waiting = &self.record.waiting;
        self.early.retain(|(id, _)| waiting.iter().any(|arrival| arrival.id == *id));
        self.early.extend(waiting.iter().map(|arrival| (arrival.id.clone(), question)));
    }

    /// Follows another session, and returns the position that it left. What that one's session said
    /// is still delivered.
    pub(crate) fn move_to(&mut self, position: Option<Position>) -> Option<Position> {
        let mut asked = Vec::from_iter(self.questions().map(|(_, asked)| asked.clone()));
        asked.reverse();
        let left = mem::replace(&mut self.record.position, position);
        let mut past = mem::replace(&mut self.timeline, timeline(self.channel, &self.record));
        past.abandon();
        for block in past.blocks.iter().filter(|block| !block.delivered) {
            let text = block.text(&past.session, self.record.shown.contains_key(&block.key));
            self.record.tell(block.key.clone(), text);
        }
        let Record { shown, notes, awake, position, .. } = &mut self.record;
        shown.retain(|key, _| notes.iter().any(|note| note.key == *key));
        *awake = position.is_some();
        self.live = false;
        left.map(|position| Position { since: past.seq, asked, ..position })
    }

    /// Its session has nothing more to show.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.live && self.timeline.blocks.is_empty()
    }

    /// The open questions, the newest first, each with its key.
    pub(crate) fn questions(&self) -> impl Iterator<Item = (&str, &Interaction)> {
        let blocks = self.timeline.blocks.iter().rev();
        blocks.filter_map(|block| Some((block.key.as_str(), block.open_question()?)))
    }

    /// The next call to make. Messages are sent in order, and a draft waits for all else.
    /// On the way it forgets what has been delivered.
    pub(crate) fn plan(&mut self, fits: &dyn Fn(&Post) -> bool) -> Option<Step> {
        let step = self.plan_notes(fits).or_else(|| self.plan_blocks(fits));
        self.advance();
        step
    }

    /// Notes how a call went. The chat is told of a part that it will never get.
    pub(crate) fn note(
        &mut self,
        step: &Step,
        result: &Result<Option<Sent>, Fault>,
        in_doubt: bool,
    ) {
        self.sending = false;
        let shown = self.record.shown.entry(step.key.clone()).or_default();
        step.note(result, in_doubt, shown);
        // Where the bot may not write at all, the note about a gap is refused too.
        if let Some(why) = step.refusal(result)
            && !step.key.starts_with(GAP)
            && !mem::replace(&mut shown[step.part].missed, true)
        {
            let text = self.gap(&step.key, why);
            self.record.tell(format!("{GAP}{}:{}", step.key, step.part), text);
        }
    }

    fn gap(&self, key: &str, why: &str) -> String {
        if self.questions().any(|(asked, _)| asked == key) {
            return wording::unasked(why);
        }
        // A note is in no journal, or in that of a session that the chat has left.
        let is_note = self.record.notes.iter().any(|note| note.key == key);
        let position = self.record.position.as_ref().filter(|_| !is_note);
        wording::gap(why, position.map(|position| position.session))
    }

    fn plan_notes(&mut self, fits: &dyn Fn(&Post) -> bool) -> Option<Step> {
        let Record { notes, shown, .. } = &mut self.record;
        loop {
            let Note { key, text } = notes.first()?;
            let whole = Post { text: text.clone(), ..Post::default() };
            match Step::toward(key, whole, shown.get(key).map_or(&[], |it| it), fits) {
                None => shown.remove(&notes.remove(0).key),
                step => return step,
            };
        }
    }

    fn plan_blocks(&mut self, fits: &dyn Fn(&Post) -> bool) -> Option<Step> {
        let mut draft = None;
        let blocks = self.timeline.blocks.iter_mut().filter(|block| !block.delivered);
        for block in blocks.take_while(|block| self.live || block.is_final()) {
            let shown = self.record.shown.get(&block.key).map_or(&[][..], |it| it);
            let asked = block.open_question().map(|interaction| &interaction.question);
            let whole = Post {
                text: block.text(&self.timeline.session, !shown.is_empty()),
                plain: false,
                choices: asked.map(question::buttons).unwrap_or_default(),
                streaming: asked.is_none() && !block.is_final(),
            };
            match Step::toward(&block.key, whole, shown, fits) {
                None => block.delivered = block.is_final(),
                Some(step) if step.is_draft() => draft = draft.or(Some(step)),
                step => return step,
            }
        }
        draft
    }

    /// Moves the point of replay past what has been delivered.
    fn advance(&mut self) {
        let Some(position) = &mut self.record.position else { return };
        let Timeline { blocks, rest, .. } = &mut self.timeline;
        let since = blocks.iter().find(|block| !block.delivered).map_or(*rest, |block| block.from);
        if since > position.since {
            position.since = since;
            position.asked.clear();
            for block in blocks.drain(..blocks.partition_point(|block| block.from < since)) {
                self.record.shown.remove(&block.key);
            }
        }
    }
}

fn timeline(channel: &str, record: &Record) -> Timeline {
    Timeline::new(format!("{channel}:{}:", record.place.chat), record.position.as_ref())
}

#[cfg(test)]
mod tests;
