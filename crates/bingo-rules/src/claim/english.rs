//! One English clause, as lower-case words.

use super::Says;

pub(super) fn read(words: &[&str]) -> Says {
    let (mut says, mut is_negated) = (Says::Nothing, false);
    for at in 0..words.len() {
        let (before, rest) = words.split_at(at);
        if admits(before, rest) {
            return Says::Unfinished;
        }
        match rest {
            ["but" | "and" | "so", ..] => is_negated = false,
            ["no" | "not" | "never" | "nothing" | "none" | "neither", ..] => {
                says = if is_cured(before, rest) && !is_negated { Says::Done } else { says };
                is_negated = true;
            }
            [word, ..] if word.ends_with("n't") => is_negated = true,
            [word, ..] if supposes(word) => {
                return if says == Says::Done { says } else { Says::Supposing };
            }
            _ if !is_negated && claims(before, rest) => says = Says::Done,
            _ => {}
        }
    }
    says
}

#[rustfmt::skip]
fn supposes(word: &str) -> bool {
    matches!(word, "if" | "once" | "when" | "until" | "unless" | "whether" | "before" | "will"
        | "i'll" | "we'll" | "would" | "i'd" | "could" | "might" | "may" | "must" | "need" | "needs"
        | "let" | "plan" | "verify" | "ensure" | "sure" | "said" | "says" | "claims" | "assuming")
}

#[rustfmt::skip]
fn admits(before: &[&str], rest: &[&str]) -> bool {
    match rest {
        ["still", "fail" | "fails" | "failing" | "broken" | "crashes" | "working" | "investigating"
            | "need" | "needs", ..] => !matches!(before, [.., "is" | "are"]) || rest[1] != "working",
        ["not" | "isn't" | "aren't" | "haven't", "yet" | "been" | "fully", word, ..]
        | ["not" | "isn't" | "aren't" | "haven't", word, ..] if is_finished(word) => true,
        ["couldn't" | "can't" | "cannot", verb, ..] | ["unable" | "able", "to", verb, ..] => {
            matches!(*verb, "fix" | "finish" | "complete" | "resolve")
                && (rest[0] != "able" || matches!(before, [.., "not" | "wasn't"]))
        }
        ["partially" | "partly" | "halfway" | "half" | "almost" | "nearly", word, ..] => is_finished(word),
        ["so", "far", ..] | ["next" | "now", "i'll", ..] | ["next" | "now", "i", "will", ..]
        | ["i'll", "now" | "continue", ..] | ["now", "let", "me", ..] | ["moving", "on", ..] => true,
        _ => false,
    }
}

#[rustfmt::skip]
fn claims(before: &[&str], rest: &[&str]) -> bool {
    // Bounded, so that a clause of nothing but such words stays linear.
    let fillers = before.iter().rev().take(3).take_while(|word| is_filler(word)).count();
    let subject = &before[..before.len() - fillers];
    let is_now = before[subject.len()..].contains(&"now") || rest.get(1) == Some(&"now");
    match (subject, rest) {
        (_, ["done" | "finished", "reading" | "looking" | "reviewing" | "exploring", ..]) => false,
        (_, ["done" | "implemented" | "handled", "by" | "in" | "as" | "with" | "using" | "via", ..])
        | (_, ["fixed", "at" | "size" | "width" | "point", ..])
        | (_, ["resolved", "at" | "against" | "relative" | "from", ..])
            if !matches!(subject, [] | [.., "i" | "i've" | "been"]) => false,
        ([] | [.., "i" | "i've" | "we" | "we've" | "been"] | [.., "i" | "we", "have"], [verb, ..])
            if is_change(verb) => true,
        ([.., "i've" | "we've"] | [.., "i" | "we", "have"], [verb, ..])
            if verb.ends_with("ed") && !only_looks(verb) => true,
        ([.., "you", "can"], [_, ..]) if is_now => true,
        ([.., "this" | "that"], ["takes", "care", ..]) => true,
        ([] | ["task" | "work" | "implementation" | "everything"], [word]) if is_finished(word) => true,
        ([.., "is" | "are" | "it's" | "that's" | "i'm" | "we're" | "everything's" | "been"], [word, ..])
            if is_finished(word) || matches!(*word, "ready" | "gone" | "green") => true,
        ([] | [.., "you're"], ["set"]) | (_, ["good", "to", "go", ..])
        | (_, ["ready", "to" | "for", "merge" | "review" | "ship", ..])
        | ([.., "is" | "are"], ["in", "place", ..])
        | ([.., "this" | "that" | "should"], ["fix" | "fixes" | "resolve" | "resolves" | "solves", ..])
        | ([.., "that", "should"], ["do", "it", ..])
        | ([.., "tests" | "checks" | "suite" | "build"] | [.., "tests" | "checks", "are"],
            ["pass" | "passes" | "passed" | "passing" | "succeeds", ..])
        | ([.., "is" | "are" | "it's"], ["working", "as" | "again" | "correctly", ..])
        | ([.., "everything"], ["works" | "passes", ..]) => true,
        (_, ["work" | "works" | "working" | "pass" | "passes" | "compiles" | "builds", ..]) => {
            is_now && !matches!(subject, [] | [.., "i'm" | "am"])
        }
        // "The parser now accepts tabs."
        ([.., last], [verb, ..]) if before.last() == Some(&"now") => {
            verb.ends_with('s') && !matches!(*last, "right" | "for" | "by") && !matches!(*verb,
                "is" | "this" | "it's" | "let's" | "fails" | "crashes" | "panics" | "hangs" | "breaks")
        }
        _ => false,
    }
}

/// "It no longer crashes."
fn is_cured(before: &[&str], rest: &[&str]) -> bool {
    !before.is_empty()
        && matches!(rest, [_, "longer", "crashes" | "fails" | "panics" | "hangs" | "leaks", ..])
}

fn is_filler(word: &str) -> bool {
    matches!(word, "now" | "all" | "also" | "just" | "fully" | "successfully" | "both")
}

#[rustfmt::skip]
fn is_finished(word: &str) -> bool {
    matches!(word, "done" | "complete" | "completed" | "finished" | "fixed" | "resolved" | "solved"
        | "implemented")
}

#[rustfmt::skip]
fn is_change(verb: &str) -> bool {
    matches!(verb, "done" | "completed" | "finished" | "fixed" | "resolved" | "solved" | "implemented"
        | "added" | "updated" | "refactored" | "renamed" | "removed" | "replaced" | "migrated"
        | "corrected" | "patched" | "rewrote" | "rewritten" | "addressed" | "applied" | "created"
        | "changed" | "made" | "wrote" | "written" | "built" | "moved" | "switched" | "extracted"
        | "converted" | "bumped" | "deleted" | "simplified" | "wired")
}

#[rustfmt::skip]
fn only_looks(verb: &str) -> bool {
    matches!(verb, "looked" | "checked" | "reviewed" | "searched" | "examined" | "inspected"
        | "investigated" | "analyzed" | "analysed" | "explored" | "traced" | "identified" | "located"
        | "noticed" | "reproduced" | "narrowed" | "confirmed" | "tried" | "started" | "stopped"
        | "paused" | "asked" | "listed" | "outlined" | "considered" | "failed")
}
