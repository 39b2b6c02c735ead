//! What a call may have meant, when its text or its path is not there.

use std::collections::HashMap;
use std::path::Path;

use ignore::WalkBuilder;
use strsim::normalized_damerau_levenshtein as similarity;

use super::Target;
use crate::paths;

/// Lines shown on each side of the first difference.
const AROUND: usize = 4;
const LONGEST_LINE: usize = 200;
/// A line that stands in more places than this, such as a closing brace, points to none.
const MOST_PLACES: usize = 50;
const MOST_COMPARED: usize = 20_000;
const MOST_NAMES: usize = 3;

/// Tells the model what in `text` comes nearest to `wanted`.
pub(super) fn advice(target: &Target, text: &[u8], wanted: &str) -> String {
    let text = String::from_utf8_lossy(text);
    let lines = Vec::from_iter(text.lines());
    let wanted = Vec::from_iter(wanted.trim_matches('\n').lines());
    let Some(start) = likeliest_start(&lines, &wanted).filter(|_| !target.is_hidden()) else {
        return "Read the file and copy the text exactly, with its tabs and spaces and without \
                line numbers."
            .into();
    };
    // The first and the last line of what is wanted may be parts of lines.
    let differs = |&(index, (ours, theirs)): &(usize, (&&str, &&str))| match index {
        0 => !ours.ends_with(*theirs),
        _ if index + 1 == wanted.len() => !ours.starts_with(*theirs),
        _ => ours != theirs,
    };
    let difference = lines[start..].iter().zip(&wanted).enumerate().find(differs);
    let at = start + difference.map_or(0, |(index, _)| index);
    let shown = lines.iter().zip(1..).take(at + AROUND + 1).skip(at.saturating_sub(AROUND));
    let mut advice = String::from("The nearest text is:\n");
    advice.extend(shown.map(|(line, number)| format!("{number}\t{line:.LONGEST_LINE$}\n")));
    if let Some((_, (ours, theirs))) = difference {
        advice += &format!(
            "Line {} has {} where you have {}.",
            at + 1,
            spelled(ours, theirs),
            spelled(theirs, ours)
        );
    }
    advice
}

/// The line at which most of the wanted lines would match, leaving white space aside.
fn likeliest_start(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let squeezed = |line: &str| String::from_iter(line.split_whitespace());
    let mut places: HashMap<String, Vec<usize>> =
        wanted.iter().map(|line| (squeezed(line), Vec::new())).collect();
    for (place, line) in lines.iter().enumerate() {
        places.entry(squeezed(line)).and_modify(|found| found.push(place));
    }
    let mut votes = HashMap::<usize, usize>::new();
    for (index, line) in wanted.iter().map(|line| squeezed(line)).enumerate() {
        let found = &places[&line];
        if found.len() > MOST_PLACES || line.len() <= 3 {
            continue;
        }
        for place in found {
            *votes.entry(place.saturating_sub(index)).or_default() += line.len();
        }
    }
    let voted = votes.into_iter().max_by_key(|&(start, votes)| (votes, std::cmp::Reverse(start)));
    voted.map(|(start, _)| start).or_else(|| {
        let (index, longest) =
            wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
        let longest = format!("{:.LONGEST_LINE$}", longest.trim());
        let scores = lines
            .iter()
            .take(MOST_COMPARED)
            .map(|line| strsim::sorensen_dice(&format!("{line:.LONGEST_LINE$}"), &longest));
        let (place, score) = scores.enumerate().max_by(|one, other| one.1.total_cmp(&other.1))?;
        (score >= 0.5).then(|| place.saturating_sub(index))
    })
}

/// `line` in quotes, from just before it parts from `other`. What cannot be seen or is easily
/// mistaken, such as a tab or a curly quote, is spelled out.
fn spelled(line: &str, other: &str) -> String {
    let same = line.chars().zip(other.chars()).take_while(|(one, other)| one == other).count();
    let spell = |(index, character): (usize, char)| match character {
        '"' | '\'' | '\\' => character.to_string(),
        _ if index == same && !character.is_ascii() && !character.is_alphanumeric() => {
            character.escape_unicode().to_string()
        }
        _ => character.escape_debug().to_string(),
    };
    let shown = line.chars().enumerate().skip(same.saturating_sub(40)).take(100);
    format!("`{}`", String::from_iter(shown.map(spell)))
}

/// The project's files that are named like `path`, the likeliest first.
pub(super) fn names(path: &Path, cwd: &Path, is_hidden: &dyn Fn(&Path) -> bool) -> Vec<String> {
    let Some(name) = path.file_name().filter(|_| path.starts_with(cwd)) else { return Vec::new() };
    let name = name.to_string_lossy().to_lowercase();
    let wanted = paths::shown(cwd, path);
    // In a large project the walk may end before it reaches the path's own folder.
    let beside = path
        .parent()
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let walk =
        WalkBuilder::new(cwd).require_git(false).build().flatten().map(ignore::DirEntry::into_path);
    let mut found = Vec::new();
    for file in beside.take(MOST_COMPARED).chain(walk.take(MOST_COMPARED)) {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let score = similarity(&file_name, &name);
        if score >= 0.7 && file.is_file() && !is_hidden(&file) {
            let shown = paths::shown(cwd, &file);
            found.push((score + similarity(&shown, &wanted), shown));
        }
    }
    found.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
    found.dedup();
    found.into_iter().take(MOST_NAMES).map(|(_, shown)| shown).collect()
}
