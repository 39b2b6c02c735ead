//! The `hooks` of a settings file.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bingo_plugins::{Hook, HookEvent};
use bingo_sdk::BlobId;
use bingo_sdk::shell::without_dots;
use bingo_tools::Rule;
use serde::Deserialize;
use serde_json::Value;

use super::program::{Program, hash_of};
use super::rules::{AskRules, translate};
use super::{Imported, Source, one_or_many};
use crate::Environment;
use crate::config::trust::is_script;
use crate::places::{Places, Project};

pub(crate) struct HookSpec {
    event: HookEvent,
    matcher: String,
    command: String,
    timeout: Option<Duration>,
    is_async: bool,
    condition: Option<Rule>,
    plugin: Option<PathBuf>,
    /// The project's scripts as the command names them, each with its hash if that is trusted.
    scripts: Vec<(PathBuf, Option<BlobId>)>,
}

impl Imported {
    pub(super) fn add_hooks(&mut self, hooks: &Value, source: &mut Source<'_>) {
        let Some(hooks) = hooks.as_object() else {
            return self.warnings.push(source.flaw("`hooks` is not an object"));
        };
        for (name, groups) in hooks {
            let Ok(event) = HookEvent::deserialize(Value::from(name.as_str())) else {
                self.unused
                    .push(format!("{}: bingo has no {name:.100} hooks", source.file.display()));
                continue;
            };
            for group in one_or_many(groups) {
                let matcher = group["matcher"].as_str().unwrap_or_default();
                // A group with no list of hooks is itself a hook.
                let listed = if group["hooks"].is_array() { &group["hooks"] } else { group };
                for hook in one_or_many(listed) {
                    self.add_hook(event, matcher, hook, source);
                }
            }
        }
    }

    fn add_hook(&mut self, event: HookEvent, matcher: &str, hook: &Value, source: &mut Source<'_>) {
        let mut spec = match read(event, matcher, hook, source) {
            Ok(spec) => spec,
            // It was meant to run, and may be what guards a call.
            Err(why) if event == HookEvent::PreToolUse && hook["command"].is_string() => {
                self.ask.extend("tool(*)".parse());
                let message = format!("a {event:?} hook cannot run, so every call asks: {why}");
                self.warnings.push(source.flaw(message));
                return;
            }
            Err(why) => {
                self.warnings.push(source.flaw(format!("a {event:?} hook is left out: {why}")));
                return;
            }
        };
        let is_trusted = source.may(&spec.to_string());
        for (file, hash) in &mut spec.scripts {
            let name = source.project.map(|it| it.name_of(file)).unwrap_or_default();
            // The hook is kept even if its script has changed. Without the hash it fails when it
            // runs, so what it guards is not let through in silence.
            hash.take_if(|hash| {
                !source.may(&format!("runs the script {name} [{:.12}]", hash.as_str()))
            });
        }
        if is_trusted {
            self.hooks.push(spec);
        }
    }
}

fn read(
    event: HookEvent,
    matcher: &str,
    hook: &Value,
    source: &Source<'_>,
) -> Result<HookSpec, String> {
    if let Some(kind) = hook["type"].as_str().filter(|kind| *kind != "command") {
        return Err(format!("bingo runs only commands, and its type is `{kind:.40}`"));
    }
    let mut command = hook["command"].as_str().ok_or("it has no command")?.to_owned();
    if let Some(arguments) = hook["args"].as_array() {
        let text = |word: &Value| word.as_str().map_or_else(|| word.to_string(), String::from);
        let words = [command].into_iter().chain(arguments.iter().map(text));
        command = Vec::from_iter(words.map(|word| exec_word(&word))).join(" ");
    }
    Hook::check_matcher(matcher)?;
    let condition = hook["if"].as_str().map(|rule| {
        translate(rule, source.folder_for(rule)).map_err(|_| "its `if` cannot be understood")
    });
    let seconds = hook["timeout"].as_f64().filter(|seconds| *seconds > 0.0);
    Ok(HookSpec {
        event,
        matcher: matcher.into(),
        timeout: seconds.map(|seconds| Duration::from_secs_f64(seconds.min(86_400.0))),
        is_async: hook["async"] == true,
        condition: condition.transpose()?,
        plugin: source.plugin.map(Path::to_owned),
        scripts: source
            .project
            .map(|project| scripts(&command, source.base, project))
            .unwrap_or_default(),
        command,
    })
}

/// One word of a hook that has `args`, in which only the two folders are filled in.
fn exec_word(word: &str) -> String {
    let quoted = format!("'{}'", word.replace('\'', r"'\''"));
    ["${CLAUDE_PROJECT_DIR}", "${CLAUDE_PLUGIN_ROOT}"]
        .iter()
        .fold(quoted, |word, it| word.replace(it, &format!("'\"{it}\"'")))
}

/// The project's scripts that `command` runs, each with its hash. Hooks run outside the sandbox, so
/// a script must not run once the model has changed it.
fn scripts(command: &str, base: &Path, project: &Project) -> Vec<(PathBuf, Option<BlobId>)> {
    let line = command.replace([';', '&', '|', '<', '>', '(', ')'], " ");
    let words =
        shlex::split(&line).unwrap_or_else(|| line.split_whitespace().map(String::from).collect());
    let root = project.root.to_string_lossy();
    let script = |(place, word): (usize, &String)| {
        let named = PathBuf::from(
            word.replace("${CLAUDE_PROJECT_DIR}", &root).replace("$CLAUDE_PROJECT_DIR", &root),
        );
        let file = without_dots(&base.join(&named));
        let is_executable =
            file.metadata().is_ok_and(|it| it.mode() & 0o111 != 0) && word.contains('/');
        let is_program = place == 0 || is_executable || is_script(word);
        (is_program && file.starts_with(&project.root) && file.is_file())
            .then(|| (named, Some(hash_of(&file))))
    };
    words.iter().enumerate().filter_map(script).collect()
}

impl fmt::Display for HookSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { event, matcher, command, .. } = self;
        let space = if matcher.is_empty() { "" } else { " " };
        write!(f, "runs on {event:?}{space}{matcher}: {command}")?;
        // Each of these can weaken a guard, so a change to one needs new trust.
        if let Some(condition) = &self.condition {
            write!(f, ", only for {condition}")?;
        }
        if let Some(timeout) = self.timeout {
            write!(f, ", for up to {} s", timeout.as_secs_f64())?;
        }
        if self.is_async {
            write!(f, ", in the background")?;
        }
        Ok(())
    }
}

impl HookSpec {
    pub(super) fn to_hook(
        &self,
        env: &Environment,
        places: &Places,
        project: &Project,
    ) -> Option<Hook> {
        let mut env = env.clone();
        let text = |path: &Path| path.to_string_lossy().into_owned();
        env.insert("CLAUDE_PROJECT_DIR".into(), text(&project.root));
        env.extend(self.plugin.iter().map(|root| ("CLAUDE_PLUGIN_ROOT".into(), text(root))));
        env.extend(std::env::current_exe().map(|program| ("BINGO".into(), text(&program))));
        let name = match &self.plugin {
            Some(root) => {
                self.command.replace("${CLAUDE_PLUGIN_ROOT}", &text(root.file_name()?.as_ref()))
            }
            None => self.command.clone(),
        };
        let program = Program { command: self.command.clone(), env, scripts: self.scripts.clone() };
        let mut hook = Hook::new(self.event, name, Arc::new(program));
        hook.set_matcher(&self.matcher).ok()?;
        hook.timeout = self.timeout.unwrap_or(hook.timeout);
        hook.is_async = self.is_async;
        hook.condition = self
            .condition
            .clone()
            .map(|rule| Arc::new(AskRules::new(vec![rule], places.home.clone())) as _);
        Some(hook)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Also gives how many hooks wait for trust.
    fn import(hooks: &Value, is_trusted: bool) -> (Imported, usize) {
        let root = Path::new("/no-such-project");
        let project = Project { root: root.into(), folders: Vec::new(), configs: Vec::new() };
        let file = root.join(".claude/settings.json");
        let is_trusted_with = |_: &str| is_trusted;
        let mut source = Source::new(&file, root, Some(&project), &is_trusted_with);
        let mut imported = Imported::default();
        imported.add_hooks(hooks, &mut source);
        (imported, source.waiting)
    }

    #[test]
    fn fuzz_imported_hooks() {
        let guard = json!({"type": "command", "command": "./guard.sh", "if": "Bash(git *)"});
        let corpus = [
            json!({"PreToolUse": [{"matcher": "Bash", "hooks": [guard]}]}),
            json!({"PostToolUse": [{"command": "fmt", "args": ["it's"], "async": true}]}),
            json!({"Stop": {"command": "sh \"$CLAUDE_PROJECT_DIR/a.sh\" | tee", "timeout": 30}}),
            json!({"SessionStart": [{"hooks": [{"type": "prompt"}]}], "Setup": []}),
        ];
        bingo_sdk::testing::fuzz(&corpus.map(|hooks| hooks.to_string()), |case| {
            let Ok(hooks) = serde_json::from_slice::<Value>(&case.bytes) else { return };
            let (trusted, _) = import(&hooks, true);
            let (untrusted, waiting) = import(&hooks, false);
            assert!(untrusted.hooks.is_empty());
            assert_eq!(waiting, trusted.hooks.len());
            // A broken guard makes calls ask, with or without trust.
            assert_eq!(untrusted.ask, trusted.ask);
        });
    }

    #[test]
    fn fuzz_a_hooks_argument_stays_one_word() {
        let corpus = ["it's $(date); \"a b\"", "--root=${CLAUDE_PROJECT_DIR}/a\\b"];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let word = case.text().into_owned();
            assert_eq!(shlex::split(&exec_word(&word)), Some(vec![word]));
        });
    }
}
