//! What goes into the machine, and what comes out.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bingo_sdk::{
    Action, Activation, Answer, Asker, Changes, Code, ContextView, Effect, Error, Event,
    FileRecord, Frame, IdleCause, Input, IntentId, InteractionId, Interception, Item, ItemId,
    Label, Level, ModelError, ModelEvent, Moment, Objection, Origin, Proposal, Question, Reaction,
    Result, Review, Rewind, Scope, Section, SessionConfig, SessionId, SessionInfo, Timestamp,
    ToolDefinition, ToolResult, Work,
};
use serde_json::Value;

use crate::secrets::Masked;

/// Ties a job's messages to the wait that it serves, so that a late one is ignored.
pub(crate) type Ticket = u64;

/// Names one question of a running call.
pub(crate) type AskId = u64;

pub(crate) enum Message {
    Open(Box<Open>),
    /// An error is the intake's reason to reject it.
    Intent {
        id: IntentId,
        intent: Result<CheckedIntent>,
        origin: Origin,
    },
    Briefed {
        ticket: Ticket,
        briefing: Result<Briefing>,
    },
    Consulted {
        ticket: Ticket,
        reactions: Vec<Reaction>,
    },
    /// What one read from the network brought.
    Streamed {
        ticket: Ticket,
        events: Masked<Vec<ModelEvent>>,
    },
    RequestFailed {
        ticket: Ticket,
        error: ModelError,
    },
    /// It is time to journal the text that this request has streamed.
    StoreText(Ticket),
    /// The question whether to go on has been settled, one way or the other.
    BudgetDecided(Ticket),
    Judged {
        item: ItemId,
        judgement: Box<Judgement>,
    },
    /// What a person said of a call that was judged to need them.
    Approval {
        item: ItemId,
        question: Box<Question>,
        answer: Answer,
    },
    /// With the name of the plugin that decided.
    Reviewed {
        ticket: Ticket,
        review: Result<(String, Review)>,
    },
    /// It is time for the next try.
    Waited(Ticket),
    /// The timer has reached this time.
    Alarm(Timestamp),
    /// The plugins have heard that the session is idle, or that an alarm is due.
    PluginsAsked,
    /// A client has attached that wants the session's work to go on.
    Awake,
    Announce {
        level: Level,
        code: Code,
        text: String,
    },
    Printed {
        item: ItemId,
        tail: Masked<String>,
    },
    Writing {
        item: ItemId,
        file: FileRecord,
    },
    Asked {
        item: ItemId,
        asker: Option<Asker>,
        ask: AskId,
        question: Question,
    },
    /// The descendant that asked no longer waits for the answer.
    Unasked(AskId),
    Ran {
        item: ItemId,
        result: Box<Masked<ToolResult>>,
        changes: Changes,
    },
    Rewound {
        ticket: Ticket,
        rewinding: Result<Rewinding>,
    },
    Warn(Error),
    /// A plugin's state or news of the catalog, which has been checked.
    Publish(Event),
    /// A child is about to start, or the last one has closed.
    HasChildren(bool),
    Control(Control),
}

/// What a session is told by its holder or its parent, and passes on to its children.
#[derive(Clone, Copy)]
pub(crate) enum Control {
    /// End the turn, and hand the queue back.
    Interrupt,
    /// Close once the running turn has finished.
    Retire,
    /// Close now.
    Stop,
}

/// An intent that has been checked and expanded.
pub(crate) enum CheckedIntent {
    Submit { input: Input, work: Option<Work> },
    Act { action: Box<Action>, session: Option<SessionId> },
    Configure(SessionConfig),
    Rewind(Direction),
    Interrupt(Scope),
    Withdraw(IntentId),
    Answer { interaction: InteractionId, answer: Answer, activation: Activation },
}

/// Each names the rewind: the one to carry out, or the one to undo.
pub(crate) enum Direction {
    Back(Rewind),
    Forward(Rewind),
}

/// The files are restored, and this is what remains to be told.
pub(crate) struct Rewinding {
    pub(crate) event: Option<Event>,
    pub(crate) report: String,
}

/// A process has taken the session up.
pub(crate) struct Open {
    pub(crate) cwd: PathBuf,
    pub(crate) config: SessionConfig,
    pub(crate) warnings: Vec<Error>,
    pub(crate) is_dormant: bool,
}

/// What the plugins and the provider say just before a request.
pub(crate) struct Briefing {
    /// The settings that it was made for.
    pub(crate) config: Arc<SessionConfig>,
    pub(crate) sections: Vec<Section>,
    pub(crate) tools: Arc<[ToolDefinition]>,
    pub(crate) window: u64,
    /// The tree has unfinished work.
    pub(crate) is_patient: bool,
}

pub(crate) struct Judgement {
    /// The input as plugins have left it, and what they said.
    pub(crate) intercepted: Option<(Value, Interception)>,
    pub(crate) label: Option<Label>,
    pub(crate) effects: Vec<Effect>,
    /// Those of the observers' gates, which must see them again in the journal.
    pub(crate) objections: Vec<Objection>,
    pub(crate) ruling: Ruling,
}

pub(crate) enum Ruling {
    Run,
    Ask(Box<Question>),
    Deny(Objection),
    /// The call makes no sense or cannot succeed, and this is its result.
    Fail(String),
}

/// Append the frames, sync if asked, publish them, and only then start the jobs.
#[derive(Default)]
pub(crate) struct Step {
    pub(crate) frames: Vec<Arc<Frame>>,
    pub(crate) sync: bool,
    pub(crate) jobs: Vec<Job>,
}

pub(crate) enum Job {
    Brief {
        ticket: Ticket,
        session: SessionInfo,
    },
    Consult {
        ticket: Ticket,
        moment: Moment,
        session: SessionInfo,
    },
    Request {
        ticket: Ticket,
        delay: Duration,
        session: SessionInfo,
        context: Arc<ContextView>,
        /// For the first request of a compaction, whether a person asked for it.
        begins_compaction: Option<bool>,
    },
    Rewind {
        ticket: Ticket,
        session: SessionInfo,
        direction: Direction,
        item: ItemId,
    },
    /// Sends `StoreText` after the delay.
    StoreTextLater {
        ticket: Ticket,
        delay: Duration,
    },
    /// Asks a person whether the tree may make more rounds.
    AskForRounds {
        ticket: Ticket,
        item: ItemId,
    },
    Judge(Proposal),
    /// Asks a person about a call. An `Approval` follows.
    Ask {
        item: ItemId,
        question: Box<Question>,
    },
    Review {
        ticket: Ticket,
        session: SessionInfo,
    },
    /// Sends `Waited` after the delay.
    Wait {
        ticket: Ticket,
        delay: Duration,
    },
    /// Sends `Alarm` at this time, in place of any other.
    SetTimer(Option<Timestamp>),
    TellIdle {
        session: SessionInfo,
        cause: IdleCause,
    },
    TellAlarm {
        session: SessionInfo,
        now: Timestamp,
    },
    /// `seen` has what the model last knew of each file among its effects.
    Run {
        call: Proposal,
        seen: HashMap<PathBuf, FileRecord>,
    },
    Reply {
        ask: AskId,
        answer: Answer,
    },
    Remember {
        session: SessionInfo,
        rules: Vec<String>,
    },
    Posted {
        session: SessionInfo,
        post: Arc<Item>,
    },
    TellChildren(Control),
    /// Stops every job of the turn. A running call still reports its result.
    CancelTurn,
}
