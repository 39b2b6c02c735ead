//! The lists that the user chooses from, and what each choice does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bingo_sdk::{
    Body, Item, ItemId, ItemStatus, Listing, Mode, Origin, Part, Rewind, RewindScope, SessionId,
    State, Summary, Timestamp, TurnId,
};

use super::launch::new_session;
use super::link::Link;
use super::outbox::Purpose;
use super::sessions::Move;
use super::{App, Overlay, status};
use crate::dialog::{Choice, Picker};
use crate::{render, text, theme};

#[derive(Clone)]
pub(super) enum Pick {
    Session(SessionId),
    Room(SessionId),
    /// The session on show, or one of its sub-agents, and its name.
    Transcript(SessionId, String),
    Item(ItemId),
    /// With the prompt that began its turn.
    Rewind(Rewind, Vec<Part>),
    /// The turns up to this item, which the last list did not reach.
    EarlierTurns(ItemId),
    Input(String),
    Model(String),
    Plan(Mode),
    /// A model that the list does not know.
    OtherModel,
    Nothing,
}

fn choice(label: impl AsRef<str>, detail: impl AsRef<str>, value: Pick) -> Choice<Pick> {
    Choice { label: text::glimpse(label.as_ref()), detail: text::inert(detail.as_ref()), value }
}

fn ago(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs() / 60 {
        ..1 => "just now".into(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

fn name(summary: &Summary) -> &str {
    let key = summary.key.as_deref();
    key.filter(|_| summary.is_room()).or(summary.title.as_deref()).unwrap_or("(untitled)")
}

impl App {
    fn pick(&mut self, title: &str, choices: Vec<Choice<Pick>>, selected: usize) {
        let mut picker = Picker::new(title.to_owned(), choices);
        picker.select(selected);
        self.overlay = Some(Overlay::Picker(picker));
    }

    pub(super) fn picked(&mut self, pick: Option<Pick>) {
        self.overlay = None;
        match pick {
            None if self.link.is_none() && !self.opening => self.ending = Some(Ok(())),
            None | Some(Pick::Nothing) => {}
            Some(Pick::Session(id)) if self.may_move() => self.open_id(id, Move::Resume),
            Some(Pick::Session(_)) => {}
            Some(Pick::Room(id)) => self.open_id(id, Move::Visit),
            Some(Pick::Transcript(id, name)) => self.read_session(id, name),
            Some(Pick::Item(id)) => self.read_item(id),
            Some(Pick::Rewind(rewind, prompt)) => self.send_choice(Purpose::Rewind(rewind, prompt)),
            Some(Pick::Model(model)) => self.send_choice(Purpose::Model(model)),
            Some(Pick::EarlierTurns(until)) => self.pick_earlier_turn(until),
            Some(Pick::Input(input)) => self.send_text(input, Purpose::Chosen),
            Some(Pick::Plan(mode)) => {
                self.set_mode(mode);
                self.send_text("The plan is approved. Go ahead.".into(), Purpose::Chosen);
            }
            Some(Pick::OtherModel) => self.composer.set_text("/model "),
        }
    }

    /// This folder's sessions come first.
    pub(super) fn pick_session(&mut self) {
        self.ask(
            |host| async move { Ok(host.list().await) },
            |app, listed| {
                let mut listings = match listed {
                    Ok(listings) => listings,
                    Err(error) if app.link.is_none() => {
                        app.ending = Some(Err(error));
                        return;
                    }
                    Err(error) => return app.complain(&error.explained()),
                };
                let open = app.link.as_ref().map(|it| it.session.id());
                let cwd = app.launch.cwd.clone();
                listings.retain(|it| it.summary.parent.is_none() && Some(it.summary.id) != open);
                listings.sort_by_key(|listing| listing.summary.cwd != cwd);
                let row = |Listing { summary, updated_at, state, .. }: &Listing| {
                    let mut detail = match state {
                        State::Running => "running".into(),
                        State::Waiting => "waits for you".into(),
                        _ => ago(*updated_at),
                    };
                    if summary.cwd != cwd {
                        detail += &format!(" · {}", summary.cwd.display());
                    }
                    choice(name(summary), detail, Pick::Session(summary.id))
                };
                if !listings.is_empty() {
                    return app.pick("Resume a session", listings.iter().map(row).collect(), 0);
                }
                app.say("There is no other session to resume.", theme::FAINT);
                if open.is_none() {
                    app.open(new_session(cwd), Move::New);
                }
            },
        );
    }

    pub(super) fn pick_model(&mut self) {
        let Some(link) = &self.link else { return };
        let id = link.session.id();
        let present = link.root().summary.model.clone();
        self.ask(
            |host| async move { host.catalog(Some(id)).await },
            move |app, catalog| {
                let mut models = catalog.models;
                if let Some(present) = present.clone().filter(|present| !models.contains(present)) {
                    models.insert(0, present);
                }
                let at = models.iter().position(|model| Some(model) == present.as_ref());
                let row = |(index, model): (usize, String)| {
                    let detail = if Some(index) == at { "in use" } else { "" };
                    choice(&model, detail, Pick::Model(model.clone()))
                };
                let mut choices: Vec<_> = models.into_iter().enumerate().map(row).collect();
                choices.push(choice("Another…", "type PROVIDER/NAME", Pick::OtherModel));
                app.pick("Model", choices, at.unwrap_or(0));
            },
        );
    }

    pub(super) fn pick_turn(&mut self) {
        let Some(root) = self.link.as_ref().map(Link::root) else { return };
        self.pick_among_turns(turns(root.items.iter(), root.earlier));
    }

    fn pick_earlier_turn(&mut self, until: ItemId) {
        let Some(id) = self.link.as_ref().map(|link| link.session.id()) else { return };
        self.ask(
            |host| async move { host.history(id, Some(until)).await },
            |app, page| app.pick_among_turns(turns(page.items.iter(), page.earlier)),
        );
    }

    fn pick_among_turns(&mut self, choices: Vec<Choice<Pick>>) {
        if choices.is_empty() {
            self.hint = Some("There is no turn to rewind".into())
        } else {
            self.pick("Rewind to before which turn?", choices, 0)
        }
    }

    pub(super) fn confirm_rewind(&mut self, turn: TurnId, prompt: &[Part]) {
        let rewind = |label, scope| {
            choice(label, "", Pick::Rewind(Rewind::new(turn, scope), prompt.to_vec()))
        };
        let choices = vec![
            rewind("The files and the conversation", RewindScope::All),
            rewind("Only the files", RewindScope::Files),
            rewind("Only the conversation", RewindScope::Chat),
            choice("Nothing", "", Pick::Nothing),
        ];
        self.pick("Rewind what? /redo undoes it", choices, 0);
    }

    pub(super) fn confirm_typed_rewind(&mut self, command: String) {
        let choices = vec![
            choice("Yes", &command, Pick::Input(command.clone())),
            choice("No", "", Pick::Nothing),
        ];
        self.pick("Rewind? /redo undoes it", choices, 0);
    }

    /// The newest is selected, with the whole transcript just above it.
    pub(super) fn pick_item(&mut self) {
        let Some(link) = &self.link else { return };
        let name = "The whole transcript";
        let whole = choice(name, "", Pick::Transcript(link.session.id(), name.into()));
        let items = link.root().items.iter().rev().filter_map(|item| {
            let (label, detail) = describe(item)?;
            Some(choice(label, detail, Pick::Item(item.id)))
        });
        let choices: Vec<_> = [whole].into_iter().chain(items).collect();
        let selected = usize::from(choices.len() > 1);
        self.pick("Open in full", choices, selected);
    }

    pub(super) fn pick_from_tree(&mut self) {
        self.ask(
            |host| async move { host.list().await },
            |app, listings| {
                let Some(link) = &app.link else { return };
                let tree = &link.tree;
                let root = link.session.id();
                // The tree is the fresher, but just after a resume it may not have them all yet.
                let stored = listings.iter().map(|listing| &listing.summary);
                let all = stored.chain(tree.descendants().map(|state| &state.summary));
                let all: BTreeMap<_, _> = all.map(|it| (it.id, it.clone())).collect();
                let summaries = bingo_sdk::descendants(root, all.into_values());
                let mut choices = Vec::new();
                for (depth, agent) in depth_first(root, &summaries, 0) {
                    let is_working = tree.working().any(|state| state.summary.id == agent.id);
                    let cost =
                        agent.usage.micro_dollars.map(|it| format!(" · {}", status::dollars(it)));
                    let state = if is_working { "working" } else { "at rest" };
                    let detail = format!("{state}{}", cost.unwrap_or_default());
                    let mut row =
                        choice(name(agent), detail, Pick::Transcript(agent.id, name(agent).into()));
                    if depth > 0 {
                        row.label.insert_str(0, &format!("{}└ ", "  ".repeat(depth - 1)));
                    }
                    choices.push(row);
                }
                let rooms = listings.iter().filter(|it| it.summary.is_room());
                choices.extend(rooms.filter(|room| room.summary.id != root).map(|room| {
                    let detail = format!("room · {}", ago(room.updated_at));
                    choice(name(&room.summary), detail, Pick::Room(room.summary.id))
                }));
                if choices.is_empty() {
                    app.hint = Some("There are no sub-agents or rooms".into())
                } else {
                    app.pick("Sub-agents and rooms", choices, 0)
                }
            },
        );
    }

    /// Says whether anything is on offer.
    pub(super) fn pick_offer(&mut self) -> bool {
        let Some(offer) = self.link.as_ref().map(|link| &link.offer) else { return false };
        let actions = offer.actions.iter();
        let mut choices: Vec<_> =
            actions.map(|it| choice(&it.label, &it.input, Pick::Input(it.input.clone()))).collect();
        let mut title = "Choose an action";
        if offer.has_plan {
            title = "Approve this plan?";
            let answers = [
                choice("Yes, and ask before each edit", "", Pick::Plan(Mode::Ask)),
                choice("Yes, and allow edits", "", Pick::Plan(Mode::Edits)),
                choice("No, keep planning", "", Pick::Nothing),
            ];
            choices.splice(..0, answers);
        }
        let has_choices = !choices.is_empty();
        if has_choices {
            self.pick(title, choices, 0);
        }
        has_choices
    }
}

/// Newest first, and then the way to those before `items`.
fn turns<'a>(
    items: impl Iterator<Item = &'a Arc<Item>>,
    earlier: Option<ItemId>,
) -> Vec<Choice<Pick>> {
    let earlier = earlier.map(|until| choice("Earlier turns…", "", Pick::EarlierTurns(until)));
    let mut choices = Vec::from_iter(earlier);
    let mut seen = BTreeSet::new();
    for item in items {
        let (Some(turn), Some(mut headline)) = (item.turn, item.headline()) else { continue };
        let mut prompt = Vec::new();
        match &item.body {
            Body::User { parts, origin: Origin::User { .. } } => prompt = typed(parts),
            Body::ToolCall(call) => headline = render::headline(call),
            _ => {}
        }
        if seen.insert(turn) {
            let preview = Rewind::new(turn, RewindScope::All).with_preview(true);
            choices.push(choice(headline, ago(item.started_at), Pick::Rewind(preview, prompt)));
        }
    }
    choices.reverse();
    choices
}

/// A prompt without the text that a plugin added, such as a skill's instructions.
fn typed(parts: &[Part]) -> Vec<Part> {
    let images = parts.iter().skip(1).filter(|part| matches!(part, Part::Image { .. }));
    parts.first().into_iter().chain(images).cloned().collect()
}

fn describe(item: &Item) -> Option<(String, String)> {
    match &item.body {
        Body::ToolCall(call) if item.status == ItemStatus::Completed => {
            Some((render::headline(call), String::new()))
        }
        Body::ToolCall(call) => Some((render::headline(call), item.status.to_string())),
        Body::Reasoning { text } if !text.trim().is_empty() => {
            Some(("Reasoning".into(), text::glimpse(text)))
        }
        Body::Action { name, .. } => Some((format!("/{name}"), String::new())),
        _ => None,
    }
}

fn depth_first(parent: SessionId, all: &[Summary], depth: usize) -> Vec<(usize, &Summary)> {
    let children = all.iter().filter(|it| it.parent.is_some_and(|link| link.session == parent));
    children
        .flat_map(|it| [vec![(depth, it)], depth_first(it.id, all, depth + 1)].concat())
        .collect()
}
