//! A real `bingo chat` process on a [`World`].

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::thread;
use std::time::{Duration, Instant};

use bingo_sdk::{Event, TurnStatus};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::world::{Chat, Shown, Who, World};
use crate::support::server::{KEY, Server, Wire};
use crate::support::{Sandbox, frames};

pub(crate) const ANN: Chat = Chat::Direct(Who::Ann);
pub(crate) const BOB: Chat = Chat::Direct(Who::Bob);
/// The wire of the model that [`Bot::served`] uses.
pub(crate) const WIRE: Wire = Wire::Anthropic;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(40);

/// Dropping it kills the process.
pub(crate) struct Bot<'a> {
    pub(crate) sandbox: Sandbox,
    pub(crate) env: Vec<(&'static str, String)>,
    world: &'a dyn World,
    child: Option<Child>,
}

impl<'a> Bot<'a> {
    /// Configured for `world`, with no model and not started.
    pub(crate) fn new(world: &'a dyn World) -> Self {
        let sandbox = Sandbox::new();
        sandbox.configure(&world.config());
        Self { sandbox, env: Vec::new(), world, child: None }
    }

    pub(crate) fn scripted(world: &'a dyn World, replies: Value) -> Self {
        let mut bot = Self::new(world);
        bot.script(replies);
        bot.start();
        bot
    }

    pub(crate) fn served(world: &'a dyn World, model: &Server) -> Self {
        let mut bot = Self::new(world);
        bot.env.push(("BINGO_MODEL", WIRE.model().into()));
        bot.env
            .extend([("ANTHROPIC_BASE_URL", model.url.clone()), (WIRE.key_variable(), KEY.into())]);
        bot.start();
        bot
    }

    /// What the model says from the next start on, in old sessions too.
    pub(crate) fn script(&mut self, replies: Value) {
        let file = self.sandbox.write(self.sandbox.root.join("script.json"), replies.to_string());
        self.env.push(("BINGO_MODEL", format!("script/{}", file.display())));
    }

    /// Returns once a channel is connected.
    #[track_caller]
    pub(crate) fn start(&mut self) {
        let earlier = self.log().len();
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        let mut command = self.sandbox.bingo();
        command.arg("chat").envs(self.env.clone()).stderr(log);
        self.child = Some(command.spawn().unwrap());
        self.until("a connection", || self.log()[earlier..].contains("connected as"));
    }

    /// As `kill -9` does.
    pub(crate) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().ok();
            child.wait().ok();
        }
    }

    fn log_path(&self) -> PathBuf {
        self.sandbox.root.join("stderr")
    }

    /// The stderr of every run so far.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < PATIENCE, "waited in vain for {what}\n{}", self.evidence());
            thread::sleep(Duration::from_millis(40));
        }
    }

    fn evidence(&self) -> String {
        let shown = [ANN, BOB, Chat::Group].map(|chat| {
            let messages = self.world.shown(chat).into_iter();
            let lines = messages.map(|it| format!("\n  {:.500}", format!("{it:?}")));
            format!("{chat:?}:{}\n", lines.collect::<String>())
        });
        format!("{}breaches: {:?}\nstderr: {}", shown.concat(), self.world.breaches(), self.log())
    }

    /// Waits for a message that holds `text`, and gives it.
    #[track_caller]
    pub(crate) fn shows(&self, chat: Chat, text: &str) -> Shown {
        let mut found = None;
        self.until(&format!("{text:?} in {chat:?}"), || {
            found = self.world.shown(chat).into_iter().rfind(|it| it.text.contains(text));
            found.is_some()
        });
        found.unwrap()
    }

    /// Waits for a message that holds `text` and offers `choices` or more.
    #[track_caller]
    pub(crate) fn asks(&self, chat: Chat, text: &str, choices: usize) {
        let asks = |shown: &Shown| shown.text.contains(text) && shown.choices >= choices;
        self.until(&format!("a question on {text:?}"), || self.world.shown(chat).iter().any(asks));
    }

    /// How often `text` stands in the chat.
    pub(crate) fn count(&self, chat: Chat, text: &str) -> usize {
        self.world.shown(chat).iter().map(|shown| shown.text.matches(text).count()).sum()
    }

    #[track_caller]
    pub(crate) fn meets_its_mishaps(&self) {
        self.until("the mishaps", || self.world.pending_mishaps() == 0);
    }

    /// The events in every journal so far, the oldest session's first.
    pub(crate) fn events(&self) -> Vec<Event> {
        let of = |session| {
            let text = fs::read_to_string(self.sandbox.journal_path(session)).unwrap_or_default();
            let whole_lines = text.split_once('\n').and_then(|(_, rest)| rest.rsplit_once('\n'));
            frames(whole_lines.map_or("", |(lines, _)| lines))
        };
        self.sandbox.sessions().into_iter().flat_map(of).map(|frame| frame.event).collect()
    }

    /// How each turn ended.
    pub(crate) fn turns(&self) -> Vec<TurnStatus> {
        let status = |event| match event {
            Event::TurnCompleted { status, .. } => Some(status),
            _ => None,
        };
        self.events().into_iter().filter_map(status).collect()
    }

    /// Stops bingo with SIGTERM, and checks what must hold after any scenario.
    #[track_caller]
    pub(crate) fn finish(mut self) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), Signal::TERM).unwrap();
        let status = self.child.take().unwrap().wait().unwrap();
        assert_eq!(status.code(), Some(0), "{}", self.evidence());
        assert!(self.world.breaches().is_empty(), "{}", self.evidence());
        self.world.secrets().iter().for_each(|secret| self.keeps(secret));
    }

    /// Asserts that `secret` is neither on stderr nor in a file that bingo wrote.
    #[track_caller]
    pub(crate) fn keeps(&self, secret: &str) {
        let written = files(&self.sandbox.bingo_home).into_iter().chain([self.log_path()]);
        for file in written.filter(|file| !file.ends_with("config.toml")) {
            let bytes = fs::read(&file).unwrap_or_default();
            assert!(!String::from_utf8_lossy(&bytes).contains(secret), "{secret} in {file:?}");
        }
    }
}

impl Drop for Bot<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}

fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}
