//! The other spellings of a denied command: with more arguments, and with its options in another
//! order, bundled, apart or by their long names.

use super::command::wildcard;

/// Each line has the spellings of one option, in the programs that are most often denied.
const SYNONYMS: &[&[&str]] = &[
    &["-f", "--force"],
    &["-r", "-R", "--recursive"],
    &["-d", "--delete"],
    &["-a", "--all"],
    &["-g", "--global"],
    &["-i", "--in-place"],
    &["-y", "--yes"],
];

/// Whether `argv` has the program, the options and the operands of `pattern`, and perhaps more.
pub(super) fn covers(pattern: &[String], argv: &[String]) -> bool {
    let (Some((program, pattern)), Some((given, argv))) =
        (pattern.split_first(), argv.split_first())
    else {
        return false;
    };
    let pattern = pattern.strip_suffix(&["*".to_owned()]).unwrap_or(pattern);
    let ((wanted, operands), (options, words)) = (split(pattern), split(argv));
    // `git push` is not about `git stash push`, but `rm -rf /` is about `rm -rf a /`.
    let has_subcommand = pattern.first().is_some_and(|first| !is_option(first));
    let starts_alike = words.first().zip(operands.first()).is_some_and(|(it, of)| wildcard(of, it));
    let mut words = words.iter();
    wildcard(program, given)
        && (starts_alike || !has_subcommand)
        && operands.iter().all(|operand| words.any(|word| wildcard(operand, word)))
        && wanted.iter().all(|wanted| is_given(wanted, &options))
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

/// The options, and the operands.
fn split(words: &[String]) -> (Vec<&str>, Vec<&str>) {
    let mut words = words.iter().map(String::as_str);
    let leading = words.by_ref().take_while(|word| *word != "--");
    let (options, mut operands): (_, Vec<_>) = leading.partition(|word| is_option(word));
    operands.extend(words);
    (options, operands)
}

fn is_given(wanted: &str, options: &[&str]) -> bool {
    // A longer one, such as `-delete`, is one option of a program like `find`.
    let is_bundle = wanted.len() <= 4 && wanted[1..].chars().all(|it| it.is_ascii_alphabetic());
    if is_bundle {
        wanted[1..].chars().all(|letter| has_synonym(&format!("-{letter}"), options))
    } else {
        has_synonym(wanted, options)
    }
}

fn has_synonym(wanted: &str, options: &[&str]) -> bool {
    let synonyms = SYNONYMS.iter().filter(|group| group.contains(&wanted)).copied().flatten();
    let mut spellings = synonyms.copied().chain([wanted]);
    spellings.any(|spelling| options.iter().any(|option| spells(option, spelling)))
}

/// Short options may be bundled, and long ones cut to a prefix or given a value.
fn spells(option: &str, wanted: &str) -> bool {
    let name = option.split('=').next().unwrap_or(option);
    let is_variant = if option.starts_with("--") {
        wanted.starts_with(name) && !wanted.contains('=')
    } else {
        wanted.len() == 2 && option[1..].contains(&wanted[1..])
    };
    is_variant || wildcard(wanted, option)
}
