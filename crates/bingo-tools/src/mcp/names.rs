//! Names that every provider takes: up to 64 letters, digits, `_` and `-`.

use std::collections::HashMap;

use bingo_sdk::BlobId;

const LONGEST: usize = 64;
const LONGEST_SERVER: usize = 32;
const HASH: usize = 6;

/// `mcp__NAME` for each. No name holds `__`, so a rule for one server cannot reach another's tools.
pub(super) fn of_servers<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let plain = |name: &str| {
        let words = name.split(|c| c == '_' || !is_allowed(c)).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_")
    };
    let names = distinct(names.map(|name| (&**name, plain(name))).collect(), LONGEST_SERVER);
    names.iter().map(|name| format!("mcp__{name}")).collect()
}

pub(super) fn of_tools<'a>(prefix: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let names = names.map(|name| (name, replaced(name))).collect();
    let names = distinct(names, LONGEST - prefix.len() - "__".len());
    names.iter().map(|name| format!("{prefix}__{name}")).collect()
}

/// Another name for a tool's parameter, if it needs one. Dots are allowed here.
pub(super) fn of_parameter(name: &str) -> Option<String> {
    let fits =
        (1..=LONGEST).contains(&name.len()) && name.chars().all(|c| c == '.' || is_allowed(c));
    (!fits).then(|| hashed(name, &replaced(name), LONGEST))
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn replaced(name: &str) -> String {
    name.replace(|c| !is_allowed(c), "_")
}

/// Takes each name with its plain spelling. Rules ignore letter case, so that tells no two apart.
fn distinct(names: Vec<(&str, String)>, room: usize) -> Vec<String> {
    let mut uses = HashMap::<_, usize>::new();
    for (_, plain) in &names {
        *uses.entry(plain.to_lowercase()).or_default() += 1;
    }
    let settle = |(name, plain): (&str, String)| {
        let lower = plain.to_lowercase();
        let is_its_own = uses[&lower] == 1 || name == lower;
        let fits = (1..=room).contains(&plain.len());
        if is_its_own && fits { plain } else { hashed(name, &plain, room) }
    };
    names.into_iter().map(settle).collect()
}

fn hashed(name: &str, plain: &str, room: usize) -> String {
    let (hash, kept) = (BlobId::of(name.as_bytes()).to_string(), room - HASH - 1);
    format!("{plain:.kept$}-{hash:.HASH$}")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn any_names_come_out_short_plain_and_distinct() {
        let long = "x".repeat(80);
        let names = ["a_b", "a.b", "A_b", "a__b", "_a", "搜索", "查找", "", &long, &long[1..]];
        let servers = of_servers(names.map(String::from).iter());
        assert!(servers.iter().all(|server| server.matches("__").count() == 1), "{servers:?}");
        let tools: Vec<_> = servers.iter().flat_map(|it| of_tools(it, names.into_iter())).collect();
        assert_eq!(tools[0], "mcp__a_b__a_b");
        assert!(tools.iter().all(|tool| tool.len() <= 64 && tool.chars().all(is_allowed)));
        assert_eq!(tools.iter().map(|tool| tool.to_lowercase()).collect::<HashSet<_>>().len(), 100);
    }
}
