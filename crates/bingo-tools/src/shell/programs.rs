//! The programs that are known to change nothing, and the arguments with which that holds.

use bingo_sdk::shell::program_name;

use super::git;

/// What a read-only command looks at.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Looks {
    /// At no file, whatever its arguments turn out to be.
    AtNothing,
    /// At the names and sizes of the files that it names, or of those in the working folder.
    AtNames,
    /// At no more than names, but other arguments would make it change something.
    AtNamesAsWritten,
    /// Into the files that it names.
    IntoOperands,
}

/// `None` unless the command is known to change nothing.
pub(super) fn read_only(program: &str, arguments: &[&str]) -> Option<Looks> {
    let lacks = |short: &str, long: &[&str]| !has_option(arguments, short, long);
    let operands = arguments.iter().filter(|word| !word.starts_with('-') || **word == "-").count();
    let (is_read_only, looks) = match program {
        ":" | "basename" | "df" | "dirname" | "echo" | "false" | "id" | "nproc" | "pwd" | "seq"
        | "sleep" | "tr" | "true" | "type" | "uname" | "which" | "whoami" => {
            (true, Looks::AtNothing)
        }
        "printf" => (is_plain_format(arguments.first()?), Looks::AtNothing),
        "command" => (matches!(arguments, ["-v" | "-V", ..]), Looks::AtNothing),
        "exit" => (arguments.iter().all(is_shell_flag), Looks::AtNothing),
        // With no argument it prints every variable.
        "set" => (!arguments.is_empty() && arguments.iter().all(is_shell_flag), Looks::AtNothing),
        "date" => {
            let is_format = |word: &&str| word.starts_with('+') && !word.contains(['$', '`', '{']);
            (arguments.iter().all(|word| is_format(word) || *word == "-u"), Looks::AtNothing)
        }
        "readlink" | "realpath" | "stat" => (true, Looks::AtNames),
        // A walk that follows links may leave the project.
        "ls" => (lacks("R", &["recursive"]) || lacks("L", &["dereference"]), Looks::AtNames),
        "test" => (!arguments.iter().any(|word| word.contains('[')), Looks::AtNamesAsWritten),
        "du" => (lacks("L", &["files0-from", "dereference"]), Looks::AtNamesAsWritten),
        "tree" => {
            let long = ["fromfile", "fromtabfile", "hintro", "houtro", "infofile"];
            (lacks("loR", &long), Looks::AtNamesAsWritten)
        }
        "find" => {
            let acts = ["-delete", "-exec", "-ok", "-fls", "-fprint", "-files0", "-follow", "-L"];
            let is_act = |word: &&str| acts.iter().any(|act| word.starts_with(act));
            (!arguments.iter().any(is_act), Looks::AtNamesAsWritten)
        }
        "cat" | "cmp" | "column" | "comm" | "cut" | "head" | "nl" | "od" | "paste" | "rev"
        | "tac" | "tail" => (true, Looks::IntoOperands),
        "diff" => (lacks("r", &["recursive"]), Looks::IntoOperands),
        "wc" => (lacks("", &["files0-from"]), Looks::IntoOperands),
        "md5sum" | "sha1sum" | "sha256sum" => (lacks("c", &["check"]), Looks::IntoOperands),
        "file" => (lacks("Cfm", &["compile", "files-from", "magic-file"]), Looks::IntoOperands),
        "uniq" => (operands < 2 && !arguments.contains(&"--"), Looks::IntoOperands),
        "sort" => {
            let long = ["output", "compress-program", "temporary-directory", "files0-from"];
            (lacks("oT", &long), Looks::IntoOperands)
        }
        "sed" => (prints_lines(arguments), Looks::IntoOperands),
        "grep" | "egrep" | "fgrep" => {
            (lacks("Rf", &["dereference-recursive", "file"]), Looks::IntoOperands)
        }
        "rg" => {
            let long = ["pre", "hostname-bin", "search-zip", "follow", "file"];
            (lacks("zLf", &long), Looks::IntoOperands)
        }
        "jq" => (is_plain_jq(arguments), Looks::IntoOperands),
        "pip" | "pip3" => (
            matches!(arguments, ["list" | "freeze" | "--version" | "-V"])
                || matches!(arguments, ["show", name] if !name.starts_with('-')),
            Looks::AtNamesAsWritten,
        ),
        // Not those of which a project can choose the version to run, such as `cargo`, `go` and
        // `yarn`.
        "bash" | "cc" | "clang" | "cmake" | "curl" | "docker" | "g++" | "gcc" | "java" | "make"
        | "node" | "npm" | "perl" | "php" | "python" | "python3" | "ruby" | "uv" => {
            (arguments == ["--version"], Looks::AtNamesAsWritten)
        }
        "git" if arguments == ["--version"] => (true, Looks::AtNamesAsWritten),
        "git" => (git::only_looks(arguments), Looks::IntoOperands),
        _ => return None,
    };
    is_read_only.then_some(looks)
}

/// For deny rules on writing. It is not a full list, since no list could be.
pub(crate) fn writes_its_operands(program: &str) -> bool {
    let writers =
        "chmod chown cp dd install ln mkdir mv perl rm rmdir sed shred tee touch truncate";
    writers.split(' ').any(|writer| writer == program_name(program))
}

/// The leading words of a command whose operands among them vanish, with all that they hold.
pub(crate) fn removing_words(argv: &[String]) -> &[String] {
    match argv {
        [program, ..] if program_name(program) == "rm" => argv,
        [sources @ .., _] if program_name(&argv[0]) == "mv" => sources,
        _ => &[],
    }
}

/// Short options may be bundled, and long ones cut to a prefix.
pub(super) fn has_option(arguments: &[&str], short: &str, long: &[&str]) -> bool {
    arguments.iter().any(|word| match (word.strip_prefix("--"), word.strip_prefix('-')) {
        (Some(""), _) | (None, None) => false,
        (Some(option), _) => {
            let name = option.split('=').next().unwrap_or(option);
            long.iter().any(|long| long.starts_with(name))
        }
        (None, Some(letters)) => letters.contains(|letter| short.contains(letter)),
    })
}

/// Its language can show the environment, and read files that no argument names.
fn is_plain_jq(arguments: &[&str]) -> bool {
    let reaches_out = |word: &&str| {
        ["env", "ENV", "import", "include", "modulemeta"].iter().any(|name| word.contains(name))
    };
    !has_option(arguments, "fL", &["from-file", "library-path", "run-tests"])
        && !arguments.iter().any(reaches_out)
}

/// `printf -v` and `%n` set a variable.
fn is_plain_format(format: &str) -> bool {
    let assigns =
        |spec: &str| spec.trim_start_matches(|c: char| !c.is_alphabetic()).starts_with('n');
    !format.starts_with('-')
        && !format.contains(['$', '`', '*', '?', '[', '{'])
        && !format.split('%').skip(1).any(assigns)
}

fn is_shell_flag(word: &&str) -> bool {
    *word == "pipefail" || word.chars().all(|c| c.is_ascii_digit() || "-+euxo".contains(c))
}

/// `sed -n 10,20p FILE`. Its full language can write files and run programs.
fn prints_lines(arguments: &[&str]) -> bool {
    let ["-n", script, files @ ..] = arguments else { return false };
    script.chars().all(|letter| letter.is_ascii_digit() || ",;$p".contains(letter))
        && !files.iter().any(|file| file.starts_with('-'))
}
