//! `/name argument`: how it is read, and the names that are built in.

use bingo_sdk::syntax::{is_command_name, slash};
use bingo_sdk::{
    Action, Code, Command, Error, Expansion, Result, Rewind, RewindScope, SessionReader, Work,
};

use super::{invalid, reports, settings, usage};

/// Input in the form of a command.
pub(super) struct Typed<'a> {
    pub(super) name: &'a str,
    pub(super) argument: &'a str,
}

impl<'a> Typed<'a> {
    /// A first word such as `/etc/hosts` or `/*` is no name.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let (name, argument) = slash(text)?;
        is_command_name(name).then_some(Self { name, argument })
    }

    pub(super) fn is(&self, name: &str) -> bool {
        let [typed, known] =
            [self.name, name].map(|name| name.chars().flat_map(char::to_lowercase));
        typed.eq(known)
    }

    pub(super) fn unknown(&self, known: &[Command]) -> Error {
        let start: String = self.name.to_lowercase().chars().take(3).collect();
        let alike = known.iter().filter(|command| command.name.starts_with(&start)).take(3);
        let tries: Vec<_> = alike.map(|command| format!("/{} or ", command.name)).collect();
        let hint = format!("try {}/help; to send it as a prompt, put a word first", tries.concat());
        Error::new(Code::NotFound, format!("there is no command `/{:.40}`", self.name)).hint(hint)
    }
}

pub(super) struct Builtin {
    pub(super) name: &'static str,
    kind: Kind,
    arguments: &'static str,
    description: &'static str,
}

#[derive(Clone, Copy)]
enum Kind {
    Help,
    New,
    Model,
    Effort,
    Mode,
    Title,
    Context,
    Usage,
    Compact,
    Rewind,
    Redo,
    Status,
    Undo,
}

pub(super) const BUILTINS: &[Builtin] = &[
    Builtin::new(Kind::Help, "help", "", "List the commands"),
    Builtin::new(Kind::New, "new", "", "Start an empty session with the same settings"),
    Builtin::new(Kind::Model, "model", "[provider/name]", "Show or change the model"),
    Builtin::new(Kind::Effort, "effort", "[level]", "Show or change how hard the model thinks"),
    Builtin::new(Kind::Mode, "mode", "[mode]", "Show or change the permission mode"),
    Builtin::new(Kind::Title, "title", "[text]", "Show or change the session's title"),
    Builtin::new(Kind::Context, "context", "", "Show what fills the model's window"),
    Builtin::new(Kind::Usage, "usage", "", "Show tokens, cache hits and cost"),
    Builtin::new(Kind::Compact, "compact", "[focus]", "Replace the older history with a summary"),
    Builtin::new(
        Kind::Rewind,
        "rewind",
        "[turn|list] [files|chat] [preview]",
        "Take back turns and what they did to files",
    ),
    Builtin::new(Kind::Redo, "redo", "", "Undo the last rewind"),
];

/// The names that people bring from other agents. A user's own command goes before these.
pub(super) const FAMILIAR: &[Builtin] = &[
    Builtin::new(Kind::New, "clear", "", "The same as /new"),
    Builtin::new(Kind::Usage, "cost", "", "The same as /usage"),
    Builtin::new(
        Kind::Status,
        "status",
        "",
        "Show the session, its model, its mode and how full it is",
    ),
    Builtin::new(Kind::Undo, "undo", "", "Take back the last turn and what it did to files"),
];

impl Builtin {
    const fn new(
        kind: Kind,
        name: &'static str,
        arguments: &'static str,
        description: &'static str,
    ) -> Self {
        Self { name, kind, arguments, description }
    }

    pub(super) fn listed(&self) -> Command {
        let Self { name, arguments, description, .. } = *self;
        Command::new(name, arguments, description)
    }

    pub(super) async fn expand(
        &self,
        argument: &str,
        session: &dyn SessionReader,
    ) -> Result<Expansion> {
        let argument = Some(argument).filter(|argument| !argument.is_empty());
        if argument.is_some() && self.arguments.is_empty() {
            let error = invalid(format!("/{} takes no argument", self.name));
            return Err(error.hint("send it alone; to send this as a prompt, put a word first"));
        }
        let show = |view| Action::new(self.name, view);
        Ok(Expansion::Action(match self.kind {
            Kind::Help => show(reports::help(session.catalog().await.commands)),
            Kind::Model => settings::model(argument, session).await?,
            Kind::Effort => settings::effort(argument, &session.session().config)?,
            Kind::Mode => settings::mode(argument, &session.session().config)?,
            Kind::Title => settings::title(argument, session).await?,
            Kind::Context => show(reports::context(session).await?),
            Kind::Usage => show(usage::report(session).await?),
            Kind::Status => show(reports::status(session).await?),
            Kind::Undo => return rewind(None, session).await,
            Kind::Rewind if argument.is_some_and(|word| word.eq_ignore_ascii_case("list")) => {
                show(reports::turns(&session.turns().await?))
            }
            Kind::Rewind => return rewind(argument, session).await,
            Kind::Redo => return Ok(Expansion::Redo),
            Kind::New => return Ok(Expansion::NewSession),
            Kind::Compact => {
                return Ok(Expansion::Work(Work::Compact { focus: argument.map(Into::into) }));
            }
        }))
    }
}

async fn rewind(argument: Option<&str>, session: &dyn SessionReader) -> Result<Expansion> {
    let outline = session.turns().await?;
    let mut turn = None;
    let mut scope = None;
    let mut preview = false;
    for word in argument.unwrap_or_default().split_whitespace() {
        let is_repeated = if word.eq_ignore_ascii_case("preview") {
            std::mem::replace(&mut preview, true)
        } else if let Ok(half) = word.parse::<RewindScope>() {
            scope.replace(half).is_some()
        } else {
            turn.replace(outline.find(word)?).is_some()
        };
        if is_repeated {
            return Err(invalid(format!("`{word:.40}` is one word too many"))
                .hint("write /rewind [TURN] [files|chat]"));
        }
    }
    let turn = turn.or(outline.turns().last().map(|last| last.id)).ok_or_else(|| {
        Error::new(Code::NotFound, "there is no turn to rewind").hint("send a prompt first")
    })?;
    Ok(Expansion::RewindWith(
        Rewind::new(turn, scope.unwrap_or(RewindScope::All)).with_preview(preview),
    ))
}
