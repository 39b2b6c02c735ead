//! The plugin that holds the built-in tools.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use bingo_sdk::{
    Command, Expansion, Observer, Plugin, Result, Section, SessionInfo, SessionLink, SessionReader,
    Tool, TypedTool, Undo, async_trait,
};
use serde::{Deserialize, Serialize};

use crate::Policy;
use crate::ask::Ask;
use crate::bash::{Bash, Jobs};
use crate::fetch::Fetch;
use crate::files::{ApplyPatch, Edit, Read, Write};
use crate::paths::Home;
use crate::search::{Glob, Grep, Searcher};

/// The `[tools]` table of the config.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ToolsConfig {
    /// How long a command may run when its call does not say.
    pub bash_timeout_s: NonZeroU64,
    /// How long a fetch may take, from connecting to the converted text.
    pub fetch_timeout_s: NonZeroU64,
}

impl Default for ToolsConfig {
    fn default() -> Self {
        Self {
            bash_timeout_s: const { NonZeroU64::new(300).unwrap() },
            fetch_timeout_s: const { NonZeroU64::new(30).unwrap() },
        }
    }
}

/// `read`, `write`, `edit`, `apply_patch`, `glob`, `grep`, `bash`, `job`, `fetch` and `ask`; also
/// `/jobs` and `/background`.
pub struct Tools {
    config: ToolsConfig,
    env: BTreeMap<String, String>,
    policy: Arc<Policy>,
    jobs: Jobs,
    has_overview: bool,
    /// For models that get `edit`, and for those that get `apply_patch`.
    built: [OnceLock<Vec<Arc<dyn Tool>>>; 2],
}

impl Tools {
    /// `env` is the whole environment of commands, and its `HOME` is what `~` stands for.
    /// Searches skip the files that `policy` forbids reading; making it a gate is up to the caller.
    pub fn new(config: ToolsConfig, env: BTreeMap<String, String>, policy: Arc<Policy>) -> Self {
        Self {
            config,
            env,
            policy,
            jobs: Jobs::default(),
            has_overview: true,
            built: Default::default(),
        }
    }

    /// Whether the system prompt gets a short picture of the project.
    #[must_use]
    pub fn with_overview(self, has_overview: bool) -> Self {
        Self { has_overview, ..self }
    }

    fn build(&self, offers_patch: bool) -> Vec<Arc<dyn Tool>> {
        let home = Home(self.env.get("HOME").filter(|home| !home.is_empty()).map(Into::into));
        let searcher = Searcher { home: home.clone(), policy: self.policy.clone() };
        let bash = Bash {
            env: self.env.clone(),
            home: home.clone(),
            timeout_s: self.config.bash_timeout_s,
            jobs: self.jobs.clone(),
            policy: self.policy.clone(),
        };
        let mut tools: Vec<Arc<dyn Tool>> = vec![
            Arc::new(Read { home: home.clone(), policy: self.policy.clone() }),
            Arc::new(Write { home: home.clone(), policy: self.policy.clone() }),
            Arc::new(Edit {
                home: home.clone(),
                policy: self.policy.clone(),
                is_offered: !offers_patch,
            }),
            Arc::new(Glob(searcher.clone())),
            Arc::new(Grep(searcher)),
            Arc::new(bash),
            Arc::new(self.jobs.clone()),
            Arc::new(Fetch::new(self.config.fetch_timeout_s)),
            Arc::new(Ask),
        ];
        if offers_patch {
            tools.push(Arc::new(ApplyPatch { home, policy: self.policy.clone() }));
        }
        tools
    }
}

#[async_trait]
impl Plugin for Tools {
    fn name(&self) -> &str {
        "tools"
    }

    async fn run(&self, session: Arc<dyn SessionLink>) {
        if let Err(error) = self.jobs.report_lost(&*session).await {
            session.warn(error);
        }
    }

    async fn tools(&self, session: &SessionInfo) -> Vec<Arc<dyn Tool>> {
        // A patch does the work of `edit` and `write`, so a session that lacks either has none.
        let has = |name: &&str| {
            session.config.toolset.as_ref().is_none_or(|only| only.iter().any(|it| it == name))
        };
        let may_patch = ["edit", "write", ApplyPatch::NAME].iter().all(has);
        let offers_patch =
            may_patch && session.config.model.as_deref().is_some_and(ApplyPatch::suits);
        self.built[usize::from(offers_patch)].get_or_init(|| self.build(offers_patch)).clone()
    }

    /// It is not renewed: the model learns of changes by making them.
    async fn brief(&self, session: &SessionInfo) -> Result<Vec<Section>> {
        if !self.has_overview || session.config.system.is_some() {
            return Ok(Vec::new());
        }
        Ok(vec![Section::new("the project at the start", self.policy.overview(session).await)])
    }

    fn observer(&self, session: &SessionInfo) -> Option<Arc<dyn Observer>> {
        Some(self.jobs.observer(session))
    }

    async fn commands(&self, _: &SessionInfo) -> Vec<Command> {
        Jobs::commands()
    }

    async fn expand(&self, text: &str, session: &dyn SessionReader) -> Result<Option<Expansion>> {
        self.jobs.expand(text, session.session())
    }

    async fn undo(&self, undo: &Undo, session: &dyn SessionLink) -> Result<Vec<String>> {
        if undo.scope.has_chat() {
            self.jobs.rewind(undo.turn, session.session());
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use bingo_sdk::limits::encoded_len;
    use bingo_sdk::{Answer, Effect};
    use serde_json::json;

    use super::*;
    use crate::testing::Project;

    #[tokio::test]
    async fn the_definitions_are_plain_schemas_and_fit_in_5_kb() {
        let project = Project::new();
        let tools = project.tools.tools(&project.context.session).await;
        let definitions: Vec<_> = tools.iter().map(|tool| tool.definition()).collect();
        let names: Vec<_> = definitions.iter().map(|definition| &definition.name).collect();
        assert_eq!(names, ["read", "write", "edit", "glob", "grep", "bash", "job", "fetch", "ask"]);
        let size = encoded_len(&definitions);
        assert!(size < 5000, "{size}");

        assert_eq!(
            definitions[8].input_schema,
            json!({"type": "object", "required": ["question"], "properties": {
                "question": {"type": "string"},
                "choices": {"type": "array", "items": {"type": "string"}},
            }})
        );
    }

    #[tokio::test]
    async fn bad_input_is_refused_with_the_name_of_the_field() {
        let project = Project::new();
        for (input, cause) in [
            (json!({}), "missing field `path`"),
            (json!({"path": 7}), "path: invalid type: integer `7`, expected a string"),
            (
                json!({"file": "a"}),
                "file: unknown field `file`, expected one of `path`, `offset`, `limit`",
            ),
        ] {
            let advice = format!("The input of read is wrong: {cause}. Correct it and call again.");
            assert_eq!(project.effects("read", input).await, Err(advice));
        }
    }

    #[tokio::test]
    async fn effects_name_the_place_that_a_call_would_really_reach() {
        let project = Project::new();
        std::os::unix::fs::symlink("/elsewhere", project.path("out")).unwrap();
        let read = |path: &str| Effect::Read { path: project.path(path) };
        let write = |path: &str| Effect::Write { path: project.path(path) };
        for (tool, input, effect) in [
            ("read", json!({"path": "~/a"}), read("home/a")),
            ("write", json!({"path": "out/a", "content": ""}), write("/elsewhere/a")),
            ("edit", json!({"path": "a/../b", "old_string": "", "new_string": ""}), write("b")),
            ("glob", json!({"pattern": "*.rs"}), read("")),
            ("glob", json!({"pattern": "/elsewhere/*/a"}), read("/elsewhere")),
            (
                "grep",
                json!({"pattern": "a", "path": "src", "glob": "../out/*"}),
                read("/elsewhere"),
            ),
            (
                "fetch",
                json!({"url": "HTTP://A.test"}),
                Effect::Fetch { url: "http://a.test/".into() },
            ),
        ] {
            assert_eq!(project.effects(tool, input).await, Ok(vec![effect]));
        }
    }

    #[tokio::test]
    async fn a_question_gives_the_answer_or_says_to_go_on_without() {
        let mut project = Project::new();
        let refusal = project.err("ask", json!({"question": "Tabs?"})).await;
        assert!(refusal.starts_with("No answer was given. Do not ask again"), "{refusal}");
        project.context.answer = Answer::Text { text: "Spaces.".into() };
        assert_eq!(project.ok("ask", json!({"question": "Tabs?"})).await, "Spaces.");
    }
}
