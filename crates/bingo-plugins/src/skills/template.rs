//! The variables in a skill's body, as Claude Code has them.

use bingo_sdk::limits::PROMPT;
use bingo_sdk::{Code, Error, Result};

const FOLDER: &str = "{CLAUDE_SKILL_DIR}";
const ALL: &str = "ARGUMENTS";

/// In one pass, so that what is put in stays as it is. Arguments that have no place come last.
///
/// `$1` may be a price or awk's field, so it is filled only in a file that takes arguments.
pub(super) fn fill(body: &str, arguments: &str, folder: &str, is_declared: bool) -> Result<String> {
    let takes_arguments = is_declared || body.contains("$ARGUMENTS");
    let words = words(arguments);
    let mut pieces = body.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let mut is_placed = false;
    for piece in pieces {
        let line =
            || text[text.floor_char_boundary(text.len().saturating_sub(200))..].rsplit('\n').next();
        let is_meant = piece.starts_with(ALL)
            || takes_arguments && !line().is_some_and(|it| it.contains("awk"));
        let argument = match numbered(piece).filter(|_| is_meant) {
            Some((number, rest)) => words.get(number).map(|word| [*word, rest]),
            None => piece.strip_prefix(ALL).map(|rest| [arguments, rest]),
        };
        is_placed |= argument.is_some();
        let value = argument.or_else(|| Some([folder, piece.strip_prefix(FOLDER)?]));
        text.extend(value.unwrap_or(["$", piece]));
        if text.len() > PROMPT {
            let message = format!("with its arguments the skill is past {} MiB", PROMPT >> 20);
            let hint = "put them in a file and name the file";
            return Err(Error::new(Code::Limit, message).hint(hint));
        }
    }
    if !is_placed && !words.is_empty() {
        text.extend(["\n\nARGUMENTS: ", arguments]);
    }
    Ok(text)
}

/// The `N` of a leading `ARGUMENTS[N]` or `N`, and what follows.
fn numbered(piece: &str) -> Option<(usize, &str)> {
    let (digits, rest) = match piece.strip_prefix(ALL) {
        Some(index) => index.strip_prefix('[')?.split_once(']')?,
        None => piece.split_at_checked(1).filter(|(_, rest)| !goes_on_as_a_price(rest))?,
    };
    Some((digits.parse().ok()?, rest))
}

fn goes_on_as_a_price(rest: &str) -> bool {
    let digits = rest.strip_prefix(['.', ',']).unwrap_or(rest);
    digits.starts_with(|c: char| c.is_ascii_digit()) || rest.starts_with(['k', 'K', 'M'])
}

/// Takes each ``!`command` `` out of a body. An argument with a character that is special to a
/// shell is passed as a variable.
pub(super) fn take_commands(
    mut body: &str,
    arguments: &str,
    folder: &str,
) -> (String, Vec<String>) {
    let mut text = String::new();
    let mut commands = Vec::new();
    while let Some((before, rest)) = body.split_once("!`") {
        text += before;
        let starts_a_word = text.is_empty() || text.ends_with(char::is_whitespace);
        match rest
            .split_once('`')
            .filter(|(it, _)| starts_a_word && !it.trim().is_empty() && !it.contains('\n'))
        {
            Some((command, after)) => {
                commands.push(with_variables(command, arguments, folder));
                text += &format!("(the result of command {} below)", commands.len());
                body = after;
            }
            None => {
                text += "!`";
                body = rest;
            }
        }
    }
    (text + body, commands)
}

fn with_variables(command: &str, arguments: &str, folder: &str) -> String {
    // Such words mean nothing to a shell wherever they stand, and permission rules can see them.
    let is_plain =
        |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:@,+".contains(c));
    let mut command = command.to_owned();
    let words = words(arguments);
    let mut variables = Vec::new();
    for number in 0..10 {
        let name = format!("ARGUMENT_{number}");
        command = command.replace(&format!("$ARGUMENTS[{number}]"), &format!("${{{name}}}"));
        if !command.contains("awk") {
            command = command.replace(&format!("${number}"), &format!("${{{name}}}"));
        }
        variables.push((name, words.get(number).copied().unwrap_or_default()));
    }
    variables.extend([(ALL.into(), arguments), ("CLAUDE_SKILL_DIR".into(), folder)]);
    for (name, value) in variables.iter().filter(|(_, value)| is_plain(value)) {
        command =
            command.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
    }
    let used = variables.iter().filter(|(name, _)| command.contains(name));
    let assignments =
        used.map(|(name, value)| format!("{name}='{}'; ", value.replace('\'', r"'\''")));
    String::from_iter(assignments) + &command
}

/// Quotes make one word of several. A shell's rules would lose `#12` and refuse `don't`.
fn words(mut text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return words };
        let quoted = text.strip_prefix(['"', '\'']).and_then(|inside| inside.split_once(first));
        let (word, rest) =
            quoted.or_else(|| text.split_once(char::is_whitespace)).unwrap_or((text, ""));
        words.push(word);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variable_is_filled_once_and_arguments_with_no_place_come_last() {
        for (body, arguments, expected) in [
            ("$ARGUMENTS[1], $0; $ARGUMENTS", "#12 'a $0'", "a $0, #12; #12 'a $0'"),
            ("$1 $ARGUMENTS[2] $HOME $", "don't \"go", "\"go $ARGUMENTS[2] $HOME $"),
            ("Run ${CLAUDE_SKILL_DIR}/x.", "all", "Run /f/x.\n\nARGUMENTS: all"),
            ("It costs $5.", " ", "It costs $5."),
            ("Pay $1 or $0", "a b", "Pay $1 or $0\n\nARGUMENTS: a b"),
            (
                "$ARGUMENTS $1.50 $10 $1.\nawk '{print $1}'",
                "a b",
                "a b $1.50 $10 b.\nawk '{print $1}'",
            ),
        ] {
            assert_eq!(fill(body, arguments, "/f", false).unwrap(), expected);
        }
        let flood = fill(&"$0".repeat(9), &"a".repeat(1 << 20), "", true);
        assert_eq!(flood.unwrap_err().code, Code::Limit);
    }

    #[test]
    fn fuzz_a_body_and_its_arguments() {
        let corpus = ["$0 $ARGUMENTS[1] $ARGUMENTS ${CLAUDE_SKILL_DIR} $$ $12a", "a 'b c' \"d"];
        bingo_sdk::testing::fuzz(&corpus, |case| {
            let text = case.text();
            fill(&text, &text, "/skill", true).ok();
            assert_eq!(fill("$ARGUMENTS", &text, "/skill", true).unwrap(), text);
        });
    }
}
