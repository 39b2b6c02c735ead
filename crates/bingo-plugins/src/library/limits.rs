//! What an agent's file says that it must not do.
//!
//! A limit that cannot be read makes the file unusable, since the agent would run without it.

use bingo_sdk::Mode;

use super::front_matter::Document;

/// The fields that limit an agent, spelt as a `Document` keeps them.
const KEYS: [&str; 4] = ["tools", "allowedtools", "disallowedtools", "permissionmode"];
/// Other programs' names for such fields.
const FOREIGN_KEYS: [&str; 7] = [
    "blockedtools",
    "deniedtools",
    "denytools",
    "excludetools",
    "permission",
    "permissions",
    "readonly",
];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Limits {
    /// It has only the tools that every one of these lists names.
    pub(crate) only: Vec<Vec<ToolUse>>,
    pub(crate) never: Vec<ToolUse>,
    /// With none, it has its parent's.
    pub(crate) mode: Option<Mode>,
}

/// A tool as a file names it, such as `Read` or `Bash(git diff:*)`.
#[derive(Debug, PartialEq)]
pub(crate) struct ToolUse {
    pub(crate) name: String,
    pub(crate) pattern: Option<String>,
}

impl Limits {
    pub(super) fn read(fields: &Document) -> Result<Self, String> {
        let unknown = fields.fields.keys().filter(|key| !KEYS.contains(&key.as_str()));
        if let Some(key) = unknown.chain(&fields.strays).find(|key| looks_like_a_limit(key)) {
            return Err(format!(
                "`{key}` looks like a limit that bingo cannot read: write each of `tools:`, \
                 `disallowedTools:` and `permissionMode:` at most once, at the start of a line"
            ));
        }
        let list = |key| fields.list(key).map(|text| tool_uses(&text)).transpose();
        Ok(Self {
            only: list("tools")?.into_iter().chain(list("allowedtools")?).collect(),
            never: list("disallowedtools")?.unwrap_or_default(),
            mode: mode(fields)?,
        })
    }
}

fn looks_like_a_limit(key: &str) -> bool {
    let is_near = |known: &&str| strsim::osa_distance(key, known) <= 1 + known.len() / 10;
    KEYS.iter().any(is_near) || FOREIGN_KEYS.contains(&key)
}

fn mode(fields: &Document) -> Result<Option<Mode>, String> {
    // Other programs use `mode` for other things, so only its one clear meaning counts.
    let short = || fields.word("mode").filter(|word| word == "plan");
    let Some(word) = fields.word("permissionmode").or_else(short) else { return Ok(None) };
    match word.replace(['-', '_'], "").as_str() {
        "plan" => Ok(Some(Mode::Plan)),
        "ask" | "default" | "dontask" => Ok(Some(Mode::Ask)),
        "edits" | "acceptedits" => Ok(Some(Mode::Edits)),
        "inherit" | "auto" | "bypass" | "bypasspermissions" => Ok(None),
        _ => Err(format!(
            "its `permissionMode` is `{word:.64}`, and not plan, ask, edits or inherit"
        )),
    }
}

/// Names with commas or spaces between them, each perhaps with a pattern in brackets.
fn tool_uses(list: &str) -> Result<Vec<ToolUse>, String> {
    let is_between = |c: char| c.is_whitespace() || ",;，；、\"'“”‘’[]".contains(c);
    let unbalanced = || "a list of tools has a bracket that does not belong to a name".to_owned();
    let list = list.replace('（', "(").replace('）', ")");
    let mut uses = Vec::new();
    let mut rest = list.trim_start_matches(is_between);
    while !rest.is_empty() {
        let end = rest.find(|c| is_between(c) || "()".contains(c)).unwrap_or(rest.len());
        let (name, after) = rest.split_at(end);
        if name.is_empty() {
            return Err(unbalanced());
        }
        let (pattern, after) = match after.trim_start().strip_prefix('(') {
            Some(inside) => split_at_closing_bracket(inside).ok_or_else(unbalanced)?,
            None => ("*", after),
        };
        let pattern = Some(pattern.trim()).filter(|pattern| *pattern != "*");
        uses.push(ToolUse { name: name.into(), pattern: pattern.map(Into::into) });
        rest = after.trim_start_matches(is_between);
    }
    Ok(uses)
}

fn split_at_closing_bracket(inside: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    for (at, character) in inside.char_indices() {
        match character {
            '(' => depth += 1,
            ')' if depth == 0 => return Some((&inside[..at], &inside[at + 1..])),
            ')' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(fields: &str) -> Result<Limits, String> {
        Limits::read(&Document::parse(&format!("---\ndescription: d\n{fields}\n---\n")).unwrap())
    }

    #[test]
    fn a_list_is_the_same_however_it_is_written() {
        let expected = [("Read", None), ("Bash", Some("git diff:*"))]
            .map(|(name, pattern)| ToolUse { name: name.into(), pattern: pattern.map(Into::into) });
        for tools in [
            "Read, Bash(git diff:*)",
            "Read，Bash（git diff:*）",
            "[Read, \"Bash(git diff:*)\"]",
            "[“Read”, “Bash(git diff:*)”]",
            "\n- Read\n- Bash(git diff:*)",
            "Read(*) Bash (git diff:*)",
        ] {
            assert_eq!(read(&format!("tools: {tools}")).unwrap().only[0], expected, "{tools}");
        }
        assert_eq!(read("tools: []").unwrap().only, [Vec::new()]);
        assert_eq!(read("tools:\ncolor: red\nmodel: x\nhooks: y"), Ok(Limits::default()));
    }

    #[test]
    fn a_mode_is_the_same_however_it_is_written() {
        for field in ["permissionMode: “plan”", "permission-mode: 'Plan' # why", "mode: plan"] {
            assert_eq!(read(field).unwrap().mode, Some(Mode::Plan), "{field}");
        }
    }

    #[test]
    fn a_limit_that_cannot_be_read_is_refused() {
        for (fields, fault) in [
            ("permissionMode: read-only", "`permissionMode` is `read-only`"),
            ("permisionMode: plan", "`permisionmode` looks like a limit"),
            ("tool: Read", "`tool` looks like a limit"),
            ("disallowed tools: Bash", "`disallowedtools` looks like a limit"),
            ("  tools: Read", "`tools` looks like a limit"),
            ("tools = Read", "`tools` looks like a limit"),
            (
                "disallowedTools: Bash\ndisallowedTools: Edit",
                "`disallowedtools` looks like a limit",
            ),
            ("readonly: true", "`readonly` looks like a limit"),
            ("tools: Bash(git diff", "a bracket"),
            ("tools: Bash git diff)", "a bracket"),
        ] {
            assert!(read(fields).unwrap_err().contains(fault), "{fields}");
        }
    }

    #[test]
    fn fuzz_limits() {
        bingo_sdk::testing::fuzz(&["Read, “Bash”（a (b), c:*） [mcp__x__*]"], |case| {
            let uses = tool_uses(&case.text()).unwrap_or_default();
            assert!(uses.iter().all(|it| !it.name.is_empty() && !it.name.contains('(')));
        });
    }
}
