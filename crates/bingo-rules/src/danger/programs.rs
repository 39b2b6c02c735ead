//! The harm that programs other than git can do.

use bingo_sdk::shell::program_name;

use super::places::{Shell, is_disk};
use super::{has_option, operands};

/// `before` is the command before this one, which may feed or start it.
pub(super) fn harm(
    program: &str,
    arguments: &[&str],
    before: &[String],
    shell: &Shell,
) -> Option<String> {
    let has = |short, long: &[&str]| has_option(arguments, short, long);
    let operands = operands(arguments);
    let outside = |words: &[&str]| words.iter().find_map(|word| shell.outside(word));
    let before: Vec<_> = before.iter().map(String::as_str).collect();
    let (verb, lost) = match (program, &before[..]) {
        ("rm", [find, rest @ ..]) if program_name(find) == "find" && operands.contains(&"{}") => {
            ("delete files in", searched(rest, shell))
        }
        ("rm", _) if has("rR", &["recursive"]) => {
            ("delete", operands.iter().find_map(|word| shell.precious(word)))
        }
        ("rm", _) => {
            let mut wide = operands.iter().filter(|word| word.ends_with('*'));
            ("delete", wide.find_map(|word| shell.outside(word)))
        }
        ("xargs", [find, rest @ ..])
            if program_name(find) == "find" && operands.contains(&"rm") =>
        {
            ("delete files in", searched(rest, shell))
        }
        ("find", _) if arguments.contains(&"-delete") => {
            ("delete files in", searched(arguments, shell))
        }
        ("rsync", _) if has("n", &["dry-run"]) => return None,
        ("rsync", _) if arguments.iter().any(|word| word.starts_with("--del")) => {
            ("delete files in", shell.outside(operands.last()?))
        }
        ("chmod" | "chown" | "chgrp", _) if has("R", &["recursive"]) => {
            ("change who may use", outside(operands.get(1..)?))
        }
        ("shred", _) => ("destroy", outside(&operands)),
        ("sh" | "bash" | "zsh" | "dash", ["curl" | "wget", ..])
            if operands.is_empty() || has("s", &[]) || operands[0].contains("curl ") =>
        {
            return Some("run a script straight from the network".into());
        }
        _ => return anywhere(program, arguments, &operands).map(Into::into),
    };
    Some(format!("{verb} {}", lost?))
}

/// What `find` would reach. With a test to pick files, it may range over the whole project.
fn searched(arguments: &[&str], shell: &Shell) -> Option<String> {
    let is_test = |word: &&str| {
        ["name", "path", "regex", "time", "min", "newer", "empty", "size"]
            .iter()
            .any(|test| word.starts_with('-') && word.ends_with(test))
    };
    let words = arguments.iter().copied().skip_while(|word| ["-H", "-L", "-P"].contains(word));
    let roots: Vec<_> = words.take_while(|word| !word.starts_with(['-', '(', '!'])).collect();
    let judge = if arguments.iter().any(is_test) { Shell::outside } else { Shell::precious };
    let roots = if roots.is_empty() { &["."] } else { &roots[..] };
    roots.iter().find_map(|root| judge(shell, root))
}

/// Harm that does not depend on the folder.
fn anywhere(program: &str, arguments: &[&str], operands: &[&str]) -> Option<&'static str> {
    let has = |word| arguments.contains(&word);
    let disk = |path: &&str| is_disk(path.as_ref());
    if arguments.iter().any(|word| word.starts_with("--dry-run") || *word == "--help") {
        return None;
    }
    let (is_harmful, harm) = match program.split('.').next()? {
        "dd" => {
            let mut outputs = arguments.iter().filter_map(|word| word.strip_prefix("of="));
            (outputs.any(|path| disk(&path)), "overwrite a disk")
        }
        "mkfs" | "mkswap" | "wipefs" | "blkdiscard" => (operands.iter().any(disk), "erase a disk"),
        "shutdown" | "reboot" | "halt" | "poweroff" => (true, "stop the machine"),
        "kill" => (matches!(arguments, [_, .., "-1"]), "end all of your processes"),
        "crontab" => (has("-r"), "delete all of your scheduled jobs"),
        "dropdb" => (true, "destroy a database's data"),
        "psql" | "mysql" | "mariadb" => {
            (arguments.iter().any(|sql| drops_data(sql)), "destroy a database's data")
        }
        "redis-cli" => {
            let flushes = |word: &&str| matches!(&*word.to_lowercase(), "flushall" | "flushdb");
            (operands.iter().any(flushes), "destroy a database's data")
        }
        "terraform" | "tofu" | "pulumi" => {
            (has("destroy") || has("apply") && has("-destroy"), "destroy infrastructure")
        }
        "kubectl" => {
            let is_wide = ["namespace", "ns", "pvc", "pv", "--all"].into_iter().any(has);
            (has("delete") && is_wide, "delete a cluster's resources")
        }
        "docker" | "podman" => {
            (has("prune") && (has("volume") || has("--volumes")), "delete volumes and their data")
        }
        "aws" => {
            let is_wide = has("rb") || has("rm") && has("--recursive");
            (has("s3") && is_wide, "delete a bucket's objects")
        }
        "gh" => (matches!(operands, ["repo", "delete", ..]), "delete a repository"),
        _ => return None,
    };
    is_harmful.then_some(harm)
}

fn drops_data(sql: &str) -> bool {
    let sql = sql.to_ascii_lowercase();
    ["drop database", "drop schema", "drop table", "truncate "].iter().any(|act| sql.contains(act))
}
