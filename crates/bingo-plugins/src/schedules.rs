//! Schedules: prompts that are sent again and again. Each is an extension with an alarm.

mod when;

use bingo_sdk::text::glimpse;
use bingo_sdk::{
    Action, Code, Command, Error, Expansion, Input, Level, Origin, Plugin, Result, SessionInfo,
    SessionLink, SessionReader, Timestamp, View, async_trait,
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::when::When;
use crate::invalid;

const PLUGIN: &str = "schedules";
const COMMAND: &str = "every";
const MOST_SCHEDULES: usize = 50;

/// `/every`.
pub struct Schedules {
    /// A simulation has its own clock.
    pub now: Box<dyn Fn() -> Timestamp + Send + Sync>,
}

impl Default for Schedules {
    fn default() -> Self {
        Self { now: Box::new(Timestamp::now) }
    }
}

#[derive(Serialize, Deserialize)]
struct Schedule {
    when: When,
    prompt: String,
    /// It was not typed on the machine that runs the session.
    remote: bool,
    /// The field that the kernel knows as [`bingo_sdk::ALARM`].
    #[serde(rename = "$alarm")]
    next: Timestamp,
}

impl Schedule {
    fn payload(&self) -> Value {
        let mut payload = json!(self);
        payload["view"] =
            json!(View::text(format!("Every {}: {}", self.when, glimpse(&self.prompt, 80))));
        payload
    }

    fn next_run(&self) -> String {
        let zone = match &self.when {
            When::Cron { zone, .. } => TimeZone::get(zone).ok(),
            When::Seconds(_) => None,
        };
        let next = self.next.to_zoned_datetime(zone.unwrap_or_else(TimeZone::system));
        next.strftime("%F %T %Z").to_string()
    }
}

/// By their numbers.
fn stored(session: &SessionInfo) -> Vec<(u32, Schedule)> {
    let kinds = session.extensions.get(PLUGIN).into_iter().flatten();
    let read = |(kind, payload): (&String, &Value)| {
        Some((kind.parse().ok()?, Schedule::deserialize(payload).ok()?))
    };
    let mut all: Vec<(u32, Schedule)> = kinds.filter_map(read).collect();
    all.sort_by_key(|(number, _)| *number);
    all
}

fn list(all: &[(u32, Schedule)]) -> View {
    if all.is_empty() {
        return View::text("There are no schedules. Add one: /every 30m PROMPT");
    }
    let row = |(number, it): &(u32, Schedule)| {
        vec![number.to_string(), it.when.to_string(), it.next_run(), glimpse(&it.prompt, 80)]
    };
    View::Table {
        header: ["Number", "Every", "Next run", "Prompt"].map(Into::into).into(),
        rows: all.iter().map(row).collect(),
    }
}

fn change(number: u32, payload: Value, text: String) -> Expansion {
    let then = Box::new(Expansion::Action(Action::new(COMMAND, View::text(text))));
    Expansion::Extend { kind: number.to_string(), payload, then }
}

fn remove(name: &str, all: &[(u32, Schedule)]) -> Result<Expansion> {
    let found = all.iter().find(|(number, _)| name.trim().parse() == Ok(*number));
    let (number, _) = found.ok_or_else(|| {
        Error::new(Code::NotFound, format!("there is no schedule `{:.20}`", name.trim()))
            .hint("/every lists their numbers")
    })?;
    Ok(change(*number, Value::Null, format!("Removed schedule {number}.")))
}

impl Schedules {
    fn add(&self, argument: &str, all: &[(u32, Schedule)], remote: bool) -> Result<Expansion> {
        let (when, prompt) = When::parse(argument)?;
        if prompt.is_empty() {
            return Err(invalid("the schedule has no prompt").hint("say what to do after the time"));
        }
        // The same one again replaces the first, so a resend after a crash adds none.
        let same = all.iter().find(|(_, it)| it.when == when && it.prompt == prompt);
        if same.is_none() && all.len() >= MOST_SCHEDULES {
            let message = format!("the session is at its limit of {MOST_SCHEDULES} schedules");
            return Err(Error::new(Code::Limit, message).hint("remove one: /every remove NUMBER"));
        }
        let number =
            same.map_or_else(|| all.last().map_or(1, |(last, _)| last + 1), |(number, _)| *number);
        let now = (self.now)();
        let schedule = Schedule { next: when.next(now, now)?, when, prompt: prompt.into(), remote };
        let text = format!(
            "Schedule {number} first runs at {}. It runs while this session is open, or \
             `bingo serve --listen` runs.",
            schedule.next_run()
        );
        Ok(change(number, schedule.payload(), text))
    }
}

#[async_trait]
impl Plugin for Schedules {
    fn name(&self) -> &str {
        PLUGIN
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        vec![Command::new(
            COMMAND,
            "[schedule prompt | remove number]",
            "Send a prompt at an interval or by cron, or list those",
        )]
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some(argument) = crate::argument_of(text, COMMAND) else { return Ok(None) };
        let all = stored(session.session());
        let (word, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
        Ok(Some(match word.to_lowercase().as_str() {
            "" | "list" => Expansion::Action(Action::new(COMMAND, list(&all))),
            "remove" | "delete" => remove(rest, &all)?,
            _ => self.add(argument, &all, !crate::is_typed_here(session))?,
        }))
    }

    async fn on_alarm(&self, now: Timestamp, session: &dyn SessionLink) -> Result<()> {
        let due = stored(session.session()).into_iter().filter(|(_, it)| it.next <= now);
        for (number, schedule) in due {
            // After a crash before the alarm has moved, the next holder's repeat does nothing.
            let id = format!("schedule:{number}:{}", schedule.next).into();
            let from = Origin::User { name: format!("schedule {number}"), remote: schedule.remote };
            if let Err(error) = session.submit(id, from, Input::text(&schedule.prompt)).await {
                let text = format!("Schedule {number} did not run: {}", error.message);
                session.announce(Level::Warning, error.code, text);
            }
            let kind = number.to_string();
            let is_removed = session.snapshot().await?.extension::<Value>(PLUGIN, &kind).is_none();
            if !is_removed {
                let next = schedule.when.next(schedule.next, now)?;
                session.extend(PLUGIN, &kind, Schedule { next, ..schedule }.payload()).await?;
            }
        }
        Ok(())
    }
}
