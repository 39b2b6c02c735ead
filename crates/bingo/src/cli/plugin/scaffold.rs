//! `bingo plugin new`.

use std::fs;
use std::path::Path;

use bingo_sdk::{Code, Error, Result};
use serde_json::json;

use super::source::check_name;
use crate::cli::{io_failure, say};
use crate::config::imported::plugins::MANIFEST;
use crate::places::shell_word;

const COMMAND: &str = "---
description: Explain a file to a newcomer
argument-hint: file
---
Explain @$ARGUMENTS to someone who is new to this project.
";

/// It joins the session that runs it, as any client of JSON-RPC may.
const HOOK: &str = r#"# Counts the model's edits. The count is kept in the session, and shown to its user.
session=$(grep -o '"session_id":"[0-9A-Z]*"' | head -n 1 | cut -d '"' -f 4)

coproc "$BINGO" serve --stdio
call() {
    printf '{"jsonrpc":"2.0","id":1,"method":"%s","params":%s}\n' "$1" "$2" >&"${COPROC[1]}"
    while read -r reply <&"${COPROC[0]}" && [[ $reply != '{"jsonrpc":"2.0","id":1,'* ]]; do :; done
}

call initialize '{"client":{"name":"NAME"},"protocol":1}'
call session/open '{"selector":{"kind":"byId","id":"'"$session"'"},"options":{"answers":false}}'
[[ $reply =~ \"editCount\":([0-9]+) ]]
count=$((BASH_REMATCH[1] + 1))
view='{"kind":"text","text":"Edits so far: '$count'"}'
call session/extend '{"session":"'"$session"'","plugin":"NAME","kind":"edits","payload":{"editCount":'$count',"view":'"$view"'}}'
"#;

pub(super) fn write(folder: &Path) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name)?;
    if folder.exists() {
        let error = Error::new(Code::InvalidInput, format!("{} exists already", folder.display()));
        return Err(error.hint("name a new folder"));
    }
    let hook =
        json!({"type": "command", "command": r#"bash "${CLAUDE_PLUGIN_ROOT}/hooks/count.sh""#});
    let hooks = json!({"hooks": {"PostToolUse": [{"matcher": "Edit|Write", "hooks": [hook]}]}});
    for (path, text) in [
        (MANIFEST, format!("{:#}\n", json!({"name": name, "version": "0.1.0"}))),
        ("commands/explain.md", COMMAND.into()),
        ("hooks/hooks.json", format!("{hooks:#}\n")),
        ("hooks/count.sh", HOOK.replace("NAME", &name)),
    ] {
        let file = folder.join(path);
        fs::create_dir_all(file.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&file, text))
            .map_err(|error| io_failure("write the plugin", &error))?;
    }
    say(&format!("Wrote the plugin {name}. To try it: bingo plugin add {}", shell_word(folder)))
}
