//! The permission policy as a plugin, with a place to keep what the user always allows.

mod listing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::syntax::slash;
use bingo_sdk::{
    Code, Command, Error, Expansion, Gate, Mode, Plugin, Result, SessionConfig, SessionInfo,
    SessionReader, async_trait,
};
use bingo_tools::{Hidden, Policy, Rule};

use crate::Options;
use crate::config::edit;
use crate::instructions::Withheld;

pub(crate) fn withheld(policy: &Policy, cwd: &Path, settings: &SessionConfig) -> Withheld {
    // Judged as in `ask`, whatever the mode: `bypass` is for files that somebody asked for, and
    // bingo reads these by itself.
    let hidden =
        policy.withholds(cwd, &SessionConfig { mode: Some(Mode::Ask), ..settings.clone() });
    Arc::new(move |path| {
        hidden(path).map(|why| match why {
            Hidden::Denied => "a deny rule forbids reading it",
            Hidden::Secret => "it is a file that may hold secrets",
        })
    })
}

pub(crate) struct Permissions {
    pub(crate) policy: Arc<Policy>,
    pub(crate) user_config: PathBuf,
    pub(crate) options: Options,
    /// The imported rules that make a call ask.
    pub(crate) ask: Vec<Rule>,
}

#[async_trait]
impl Plugin for Permissions {
    fn name(&self) -> &str {
        "permissions"
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        vec![self.policy.clone()]
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        vec![Command::new(
            "permissions",
            "[remove RULE]",
            "Show the permission rules in force, or remove one",
        )]
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        let Some((_, argument)) =
            slash(text).filter(|(name, _)| name.eq_ignore_ascii_case("permissions"))
        else {
            return Ok(None);
        };
        let action = match argument.split_once(char::is_whitespace).unwrap_or((argument, "")) {
            ("", _) => self.show(session.session())?,
            (verb, rule) if verb.eq_ignore_ascii_case("remove") => {
                self.remove(rule.trim(), session)?
            }
            _ => {
                return Err(Error::new(
                    Code::InvalidInput,
                    "/permissions takes nothing, or `remove RULE`",
                )
                .hint("a rule is added by an answer, by --allow or --deny, or in config.toml"));
            }
        };
        Ok(Some(Expansion::Action(action)))
    }

    /// Kept for the session's folder and not the project's root: paths in a rule start there.
    async fn remember(&self, session: &SessionInfo, rules: &[String]) -> Result<()> {
        let file = self.user_config.clone();
        let folder = session.cwd.clone();
        let rules = rules.to_vec();
        let saved = tokio::task::spawn_blocking(move || edit::allow(&file, &folder, &rules)).await;
        saved.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    }
}
