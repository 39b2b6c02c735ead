//! Claude Code's permission rules, as bingo's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Gate, Mode, Plugin, Proposal, SessionConfig, Verdict, async_trait, foreign};
use bingo_tools::{Policy, Rule};
use serde_json::Value;

use super::{Imported, Source, one_or_many};

pub(super) enum Untranslated {
    /// It is for a tool that bingo lacks.
    NoSuchTool,
    /// It cannot be understood. The text is a rule for every call that it might have meant.
    Unclear(String),
}

impl Source<'_> {
    /// Where a rule's path starts, if not at the session's folder.
    pub(super) fn folder_for(&self, rule: &str) -> Option<&Path> {
        (self.project.is_some() || rule.replace(' ', "").contains("(/")).then_some(self.base)
    }
}

pub(super) fn translate(written: &str, folder: Option<&Path>) -> Result<Rule, Untranslated> {
    let (name, pattern) = match written.trim().split_once('(') {
        Some((name, rest)) => (name.trim(), Some(rest)),
        None => (written.trim(), None),
    };
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*.".contains(c));
    let tool = match foreign::own_tool(name) {
        Some(tool) => tool.to_owned(),
        None if name.starts_with("mcp__") || name == "*" => name.replace('.', "_"),
        None if is_name => return Err(Untranslated::NoSuchTool),
        None => return Err(Untranslated::Unclear("tool(*)".into())),
    };
    let is_about_paths = ["read", "write", "edit", "glob", "grep"].contains(&tool.as_str());
    let whole = if ["read", "write", "edit"].contains(&tool.as_str()) {
        tool.clone()
    } else {
        format!("tool({tool})")
    };
    // An MCP tool's name may itself be what is wrong, and then `whole` is no rule either.
    let unclear = || match whole.parse::<Rule>() {
        Ok(_) => Untranslated::Unclear(whole.clone()),
        Err(_) => Untranslated::Unclear("tool(mcp__*)".into()),
    };
    let pattern = match pattern {
        Some(rest) => Some(rest.strip_suffix(')').ok_or_else(unclear)?.trim()),
        None => None,
    };
    let rule = match pattern {
        None | Some("*") => whole.clone(),
        Some(path) if is_about_paths => match (path.strip_prefix("//"), path.strip_prefix('/')) {
            (Some(absolute), _) => format!("{tool}(/{absolute})"),
            (_, Some(inside)) => format!("{tool}(./{inside})"),
            _ => format!("{tool}({path})"),
        },
        Some(pattern) if tool == "bash" || tool == "fetch" => format!("{tool}({pattern})"),
        Some(_) => return Err(unclear()),
    };
    let rule: Rule = rule.parse().map_err(|_| unclear())?;
    Ok(match folder {
        Some(folder) => rule.starting_at(folder),
        None => rule,
    })
}

impl Imported {
    /// Gives the keys that it has no use for.
    pub(super) fn add_permissions(
        &mut self,
        permissions: &Value,
        source: &mut Source<'_>,
    ) -> Vec<String> {
        let mut unused = Vec::new();
        for (key, list) in permissions.as_object().into_iter().flatten() {
            let side = key.to_lowercase();
            if !["allow", "deny", "ask"].contains(&side.as_str()) {
                unused.push(format!("permissions.{key}"));
                continue;
            }
            for entry in one_or_many(list) {
                let written = entry.as_str().map_or_else(|| entry.to_string(), String::from);
                // Claude Code starts a relative path at the session's folder. To be safe, a
                // project's deny or ask rule holds both from there and from the project's folder.
                let is_relative =
                    source.project.is_some() && !written.contains("(/") && written.contains('/');
                let from_session = if is_relative { translate(&written, None).ok() } else { None };
                match (translate(&written, source.folder_for(&written)), side.as_str()) {
                    (Ok(rule), "deny") => self.deny.extend([rule].into_iter().chain(from_session)),
                    (Ok(rule), "ask") => self.ask.extend([rule].into_iter().chain(from_session)),
                    (Ok(rule), _) => {
                        if source.may(&format!("allows {written}")) {
                            self.allow.push(rule);
                        }
                    }
                    (Err(Untranslated::Unclear(all)), "deny" | "ask") => {
                        self.warnings.push(source.flaw(format!(
                            "the rule `{written:.200}` cannot be understood, so {all} always asks"
                        )));
                        self.ask.extend(all.parse());
                    }
                    (Err(_), _) => unused.push(format!("the rule `{written:.200}`")),
                }
            }
        }
        unused
    }
}

/// A gate that asks about the calls which its rules cover, in every mode.
#[derive(Clone)]
pub(crate) struct AskRules(Arc<Policy>);

impl AskRules {
    pub(crate) fn new(rules: Vec<Rule>, home: Option<PathBuf>) -> Self {
        Self(Arc::new(Policy::new(Vec::new(), rules, home)))
    }
}

#[async_trait]
impl Gate for AskRules {
    fn name(&self) -> &str {
        "ask rules"
    }

    /// With nothing else in force, a policy denies just the calls that its deny rules cover.
    async fn judge(&self, call: &Proposal) -> Verdict {
        let mut alone = call.clone();
        alone.session.config =
            Arc::new(SessionConfig { mode: Some(Mode::Bypass), ..SessionConfig::default() });
        match self.0.judge(&alone).await {
            Verdict::Deny { .. } if !call.is_typed_here() => Verdict::Ask {
                reason: "a settings.json says to ask about it".into(),
                rules: Vec::new(),
            },
            _ => Verdict::Allow,
        }
    }
}

#[async_trait]
impl Plugin for AskRules {
    fn name(&self) -> &str {
        Gate::name(self)
    }

    fn gates(&self) -> Vec<Arc<dyn Gate>> {
        vec![Arc::new(self.clone())]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::places::Project;

    /// As from a project that is not trusted. Also gives what was of no use.
    fn import(permissions: &Value) -> (Imported, Vec<String>) {
        let root = Path::new("/no-such-project");
        let project = Project { root: root.into(), folders: Vec::new(), configs: Vec::new() };
        let file = root.join(".claude/settings.json");
        let mut imported = Imported::default();
        let unused = imported.add_permissions(
            permissions,
            &mut Source::new(&file, root, Some(&project), &|_| false),
        );
        (imported, unused)
    }

    #[test]
    fn a_deny_with_a_misspelt_mcp_name_makes_every_mcp_call_ask() {
        for written in ["mcp__my server__drop", "mcp__db__", "mcp__"] {
            let (imported, _) = import(&json!({"deny": [written]}));
            let asks = Vec::from_iter(imported.ask.iter().map(ToString::to_string));
            assert_eq!(asks, ["tool(mcp__*)"], "{written}");
        }
    }

    #[test]
    fn fuzz_imported_rules() {
        let corpus = [
            "Bash(git push:*)",
            "Read(./secrets/**)",
            "Edit(//etc/*.conf)",
            "WebFetch(domain:example.com)",
            "mcp__db.local__drop_table",
            "Agent(Explore)",
        ];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let written = case.text().into_owned();
            let (imported, unused) = import(&json!({"allow": [written], "deny": [written]}));
            assert!(imported.allow.is_empty(), "an allow must wait for trust");
            // A deny holds or asks, unless it is for a tool that bingo lacks.
            let is_in_force = !imported.deny.is_empty() || !imported.ask.is_empty();
            let has_no_tool = matches!(translate(&written, None), Err(Untranslated::NoSuchTool));
            assert_eq!(is_in_force, !has_no_tool);
            assert!(is_in_force || !unused.is_empty());
        });
    }
}
