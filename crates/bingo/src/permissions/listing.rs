//! `/permissions`: the rules in force, where each comes from, and taking one back.

use bingo_sdk::{Action, Code, Error, Mode, Origin, Result, SessionInfo, SessionReader, View};

use super::Permissions;
use crate::Options;
use crate::config::edit;
use crate::config::origins::{self, Setting};

const NAME: &str = "permissions";
const ELSEWHERE: &str = "Claude Code's settings or a skill; `bingo doctor` names the files";

struct Entry {
    /// `allow`, `deny` or `ask`.
    effect: &'static str,
    rule: String,
    source: Source,
}

enum Source {
    Session,
    /// The user's own config, under this dotted key.
    UserConfig(Vec<String>),
    Other(String),
}

impl Permissions {
    fn entries(&self, session: &SessionInfo) -> Result<Vec<Entry>> {
        let options = Options { cwd: session.cwd.clone(), ..self.options.clone() };
        let settings = origins::settings(&options, Vec::new())?;
        let config = &session.config;
        let [allow, deny] = self.policy.rules();
        let mut entries = Vec::new();
        for (effect, own, configured) in [
            ("deny", &config.deny, deny),
            ("ask", &None, self.ask.clone()),
            ("allow", &config.allow, allow),
        ] {
            entries.extend(own.iter().flatten().map(|rule| Entry {
                effect,
                rule: rule.clone(),
                source: Source::Session,
            }));
            let mut stated = self.stated(&settings, effect);
            let mut in_force = Vec::from_iter(configured.iter().map(ToString::to_string));
            // One that was saved by an answer is in force as the session's own.
            stated.retain(|entry| {
                in_force.contains(&entry.rule)
                    || own.iter().flatten().any(|rule| *rule == entry.rule)
            });
            in_force.retain(|rule| stated.iter().all(|entry| entry.rule != *rule));
            entries.extend(stated);
            entries.extend(in_force.into_iter().map(|rule| Entry {
                effect,
                rule,
                source: Source::Other(ELSEWHERE.into()),
            }));
        }
        Ok(entries)
    }

    /// The rules with this effect that `settings` list, except those that wait for trust.
    fn stated(&self, settings: &[Setting], effect: &'static str) -> Vec<Entry> {
        let user_config = self.user_config.display().to_string();
        let mut entries = Vec::new();
        for setting in settings {
            if setting.waits || setting.key.last().is_none_or(|last| last != effect) {
                continue;
            }
            let Some(toml::Value::Array(rules)) = &setting.value else { continue };
            for rule in rules.iter().filter_map(toml::Value::as_str) {
                let source = if setting.source == user_config {
                    Source::UserConfig(setting.key.clone())
                } else {
                    Source::Other(setting.source.clone())
                };
                entries.push(Entry { effect, rule: rule.trim().into(), source });
            }
        }
        entries
    }

    pub(super) fn show(&self, session: &SessionInfo) -> Result<Action> {
        let mode = session.config.mode.clone().unwrap_or(Mode::Ask);
        let mut rows = vec![vec!["mode".into(), mode.to_string(), "this session".into()]];
        for Entry { effect, rule, source } in self.entries(session)? {
            let source = match source {
                Source::Session => "this session".into(),
                Source::UserConfig(_) => self.user_config.display().to_string(),
                Source::Other(source) => source,
            };
            rows.push(vec![effect.into(), rule, source]);
        }
        let header = ["Kind", "Rule", "Source"].map(String::from).into();
        Ok(Action::new(NAME, View::Table { header, rows }))
    }

    /// It changes the user's config at once. To do that twice, as after a crash, is harmless.
    pub(super) fn remove(&self, rule: &str, session: &dyn SessionReader) -> Result<Action> {
        let mut entries = self.entries(session.session())?;
        entries.retain(|entry| entry.rule == rule);
        // Of an allow and a deny that read the same, the allow is the safe one to lose.
        let Some(effect) = entries.last().map(|entry| entry.effect) else {
            return Err(Error::new(Code::NotFound, format!("no rule `{rule:.200}` is in force"))
                .hint("write it as /permissions shows it"));
        };
        entries.retain(|entry| entry.effect == effect);
        if effect != "allow"
            && !matches!(session.sender(), Some(Origin::User { remote: false, .. }))
        {
            return Err(Error::new(
                Code::InvalidInput,
                "only an allow rule can be removed from afar",
            )
            .hint("do it on the machine that runs the session"));
        }
        for entry in &entries {
            if let Source::Other(source) = &entry.source {
                return Err(Error::new(Code::Config, format!("`{rule}` comes from {source}"))
                    .hint("remove it there, and open the session again"));
            }
        }
        let mut action =
            Action::new(NAME, View::text(format!("Removed the {effect} rule {rule}.")));
        for entry in entries {
            if let Source::UserConfig(key) = entry.source {
                edit::remove_rule(&self.user_config, &key, rule)?;
                self.policy.remove(rule, effect == "allow");
            }
        }
        let config = &session.session().config;
        let (own, changed) = if effect == "allow" {
            (&config.allow, &mut action.config.allow)
        } else {
            (&config.deny, &mut action.config.deny)
        };
        *changed =
            own.as_ref().map(|rules| rules.iter().filter(|it| *it != rule).cloned().collect());
        Ok(action)
    }
}
