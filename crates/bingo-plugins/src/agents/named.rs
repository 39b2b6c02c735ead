//! From a named agent's file to a child's settings. Files written for Claude Code work too.

use bingo_sdk::{Child, Code, Error, ItemId, Result, SessionLink, foreign};

use crate::library::{self, Entry, Library, Limits, ToolUse, UNUSED_IN_AGENTS};

/// The tools that a pattern can limit, as in `Bash(git diff:*)`.
const TAKE_PATTERNS: [&str; 7] = ["bash", "read", "glob", "grep", "write", "edit", "fetch"];

/// `setting` tells it who reads its answers.
pub(crate) async fn child(
    library: &Library,
    agent: &Entry,
    item: ItemId,
    setting: &str,
    parent: &dyn SessionLink,
) -> Result<Child> {
    let catalog = parent.catalog().await;
    let mut child = Child::new(item, &agent.name);
    let mut role = format!("{setting}\n\n{}", agent.body().await?);
    let skills = agent.fields.list("skills").unwrap_or_default();
    for name in skills.split([',', ' ']).filter(|it| !it.is_empty()) {
        match library::find(&library.skills, "skill", name) {
            Ok(skill) => role += &format!("\n\n{}", crate::skills::load(skill, "").await?),
            Err(error) => parent.warn(error),
        }
    }
    child.config.role = Some(role.trim().into());
    child.config.model = model(agent, &catalog.models, parent);
    child.config.mode.clone_from(&agent.limits.mode);
    child.config.deny = Some(deny_rules(&agent.limits)).filter(|rules| !rules.is_empty());

    let tools = Vec::from_iter(catalog.tools.into_iter().map(|tool| tool.name));
    warn_of_flaws(agent, &tools, parent);
    let Limits { only, never, .. } = &agent.limits;
    if !only.is_empty() || !never.is_empty() {
        child.config.toolset =
            Some(tools.into_iter().filter(|it| keeps(&agent.limits, it)).collect());
    }
    Ok(child)
}

pub(crate) fn is_isolated(agent: &Entry) -> Result<bool> {
    match agent.fields.text("isolation") {
        None => Ok(false),
        Some(kind) if kind.eq_ignore_ascii_case("worktree") => Ok(true),
        Some(kind) => Err(Error::new(
            Code::Config,
            format!("{} has the isolation `{kind:.40}`", agent.file.display()),
        )
        .hint("write `worktree`, or leave the field out")),
    }
}

/// Whether the agent has `tool`. It loses a tool whose pattern no rule can express, on either list.
fn keeps(Limits { only, never, .. }: &Limits, tool: &str) -> bool {
    let gives = |it: &ToolUse| stands_for(&it.name, tool) && !is_inexpressible(it);
    let takes = |it: &ToolUse| stands_for(&it.name, tool) && rule(it).is_none();
    only.iter().all(|list| list.iter().any(gives)) && !never.iter().any(takes)
}

/// They reach the agent's own sub-agents too, since denies add up.
fn deny_rules(Limits { only, never, .. }: &Limits) -> Vec<String> {
    let mut rules = Vec::from_iter(never.iter().filter_map(rule));
    for list in only {
        let is_also_bare = |tool: &ToolUse| {
            list.iter().any(|it| it.pattern.is_none() && it.name.eq_ignore_ascii_case(&tool.name))
        };
        let kept = Vec::from_iter(list.iter().filter(|it| !is_also_bare(it)).filter_map(rule));
        if !kept.is_empty() {
            rules.push(format!("except({})", kept.join(" | ")));
        }
    }
    rules
}

fn rule(ToolUse { name, pattern }: &ToolUse) -> Option<String> {
    let tool = TAKE_PATTERNS.iter().find(|tool| stands_for(name, tool))?;
    Some(format!("{tool}({})", pattern.as_ref()?))
}

fn is_inexpressible(tool: &ToolUse) -> bool {
    tool.pattern.is_some() && rule(tool).is_none()
}

fn warn_of_flaws(agent: &Entry, tools: &[String], parent: &dyn SessionLink) {
    let warn = |flaw: &str, names: Vec<&str>, hint: &str| {
        if !names.is_empty() {
            let message = format!("{} {flaw}: {:.200}", agent.file.display(), names.join(", "));
            parent.warn(Error::new(Code::Config, message).hint(hint));
        }
    };
    let named = || agent.limits.only.iter().flatten().chain(&agent.limits.never);
    // A parent that has only some tools cannot tell a typo from one of the others.
    if parent.session().config.toolset.is_none() {
        let unknown = named().filter(|it| !tools.iter().any(|tool| stands_for(&it.name, tool)));
        let names = unknown.map(|it| it.name.as_str()).collect();
        warn("names tools that this session lacks", names, "check their spelling");
    }
    let names = named().filter(|it| is_inexpressible(it)).map(|it| it.name.as_str()).collect();
    warn("loses tools that take no pattern", names, "drop the brackets");
    let fields = UNUSED_IN_AGENTS.iter().copied().filter(|it| agent.fields.has(it));
    warn(
        "has fields that bingo does not act on",
        fields.collect(),
        "limit it with `tools` or a rule",
    );
}

fn stands_for(word: &str, tool: &str) -> bool {
    let word = word.to_lowercase();
    let tool = tool.to_lowercase();
    word == tool
        || foreign::own_tool(&word) == Some(&tool)
        // Whoever can start a background command must be able to read and stop it.
        || (word == "bash" && tool == "job")
        || word.strip_suffix('*').is_some_and(|start| tool.starts_with(start))
        || tool.strip_prefix(&word).is_some_and(|rest| rest.starts_with("__"))
}

/// None stands for the parent's.
fn model(agent: &Entry, known: &[String], parent: &dyn SessionLink) -> Option<String> {
    let wanted = agent.fields.text("model")?;
    let provider = |model: &str| model.split_once('/').map(|(id, _)| id.to_lowercase());
    let own = parent.session().config.model.as_deref().and_then(provider);
    let Some(other) = provider(&wanted) else {
        // A word such as `sonnet` or `inherit` never leads to another provider.
        let near = Vec::from_iter(known.iter().filter(|model| provider(model) == own).cloned());
        return bingo_sdk::models::find(&wanted, &near).ok();
    };
    if agent.may_choose_provider || Some(other) == own {
        return Some(wanted);
    }
    let file = agent.file.display();
    let message = format!("{file} names another provider, so the agent has the session's model");
    parent.warn(Error::new(Code::Untrusted, message).hint("run `bingo trust` to allow that"));
    None
}
