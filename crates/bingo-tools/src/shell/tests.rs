use bingo_sdk::Effect;

use crate::testing::Project;

fn project() -> Project {
    let project = Project::new();
    for name in ["a.rs", "b.rs", ".env", "sub/c.rs", "home/key"] {
        project.save(name, "");
    }
    project
}

fn effects(project: &Project, line: &str) -> Vec<Effect> {
    super::effects(line, &project.context.session.cwd, Some(&project.path("home")))
}

/// A command that may change something ends in `!`.
fn told(project: &Project, line: &str) -> String {
    let shown = |path| crate::paths::shown(&project.context.session.cwd, path);
    let effects = effects(project, line);
    let parts = effects.iter().map(|effect| match effect {
        Effect::Run { argv, read_only, .. } => argv.join(",") + if *read_only { "" } else { "!" },
        Effect::Read { path } => format!("<{}", shown(path)),
        Effect::Write { path } => format!(">{}", shown(path)),
        _ => "?".into(),
    });
    parts.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_line_is_told_part_by_part() {
    let project = project();
    for (line, expected) in [
        ("echo a && touch x", "echo,a touch,x!"),
        ("echo $(touch x)", "touch,x! echo,$(touch x)"),
        ("echo a > x b", ">x echo,a,b"),
        ("rg 'a|b' 2>&1 >/dev/null", "rg,a|b <."),
        (r#"t"ou"c\h 'a b' "c\"d""#, r#"touch,a b,c"d!"#),
        ("ls; V=1 nice touch x", "ls V=1,nice,touch,x! nice,touch,x touch,x!"),
        ("LANG=C timeout 5 ls", "LANG=C,timeout,5,ls timeout,5,ls ls"),
        ("sh -c 'ls | tee x'", "sh,-c,ls | tee x ls tee,x!"),
        (r"find . -exec rm {} \;", "find,.,-exec,rm,{},;! rm,{}!"),
        ("cat *.rs .e* ~/key", "cat,*.rs,.e*,~/key <.env <a.rs <b.rs <home/key"),
        ("cd sub && cat c.rs ../a.rs > d", "cd,sub >sub/d cat,c.rs,../a.rs <a.rs <sub/c.rs"),
        ("(cd sub); cat a.rs", "cd,sub cat,a.rs <a.rs"),
        ("false && cd sub; echo > x", "false cd,sub >x >sub/x echo"),
        ("true && cd sub && echo > x", "true cd,sub >sub/x echo"),
        ("false && cd sub || echo > x", "false cd,sub >x >sub/x echo"),
        ("true || cd sub && echo > x", "true cd,sub >x >sub/x echo"),
        ("cd sub && false && cd ..; echo > x", "cd,sub false cd,.. >x >sub/x echo"),
        ("cat > x <<'E'\n$(touch y)\nE", ">x cat"),
        ("cat <<E | sh\n$(touch y)\nE\n", "cat ? sh! touch,y!"),
        ("git show HEAD:.env", "git,show,HEAD:.env <.env"),
        ("grep -rn a sub", "grep,-rn,a,sub <sub"),
        ("$X a", "? $X,a!"),
    ] {
        assert_eq!(told(&project, line), expected, "{line}");
    }
}

#[test]
fn everyday_looking_changes_nothing() {
    let project = project();
    for line in [
        "git status && git diff --stat HEAD~1 | head -50",
        "git log --oneline -n 5; git branch -a",
        "ls -la  # what is here",
        "find . -name '*.rs' | sort | uniq -c",
        "sed -n '1,20p' a.rs",
        "[ -f a.rs ] && echo \"in ${PWD}: $((1 + 2))\" || printf '%s\\n' no",
        "for name in a b; do echo $name; done",
        "wc -l \\\n  a.rs",
        "uniq a.rs; sed -n 1p *.rs 2>&1 >&2; cat < /dev/stdin > /dev/stderr",
        "rg --files | grep -v 'x$'",
    ] {
        assert!(!effects(&project, line).iter().any(Effect::changes_something), "{line}");
    }
}

#[test]
fn no_line_that_overwrites_a_file_passes_for_read_only() {
    for line in [
        "uniq *.rs",
        "echo x < b.rs > /dev/stdin",
        "echo x 1< b.rs > /dev/stdout",
        "echo x < b.rs >&0 > /dev/stdout",
        "echo x 3< b.rs 2<&3 > /dev/stderr",
    ] {
        let project = project();
        project.save("a.rs", "x\n");
        assert!(effects(&project, line).iter().any(Effect::changes_something), "{line}");
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", line]).current_dir(project.path("")).output().unwrap();
        // Elsewhere, opening `/dev/stdout` only copies the descriptor.
        if cfg!(target_os = "linux") {
            assert_eq!(std::fs::read(project.path("b.rs")).unwrap(), b"x\n", "{line}");
        }
    }
}

/// bash is the judge of what each line does: all of them make the file `made`.
#[test]
fn no_line_that_makes_a_file_passes_for_read_only() {
    for line in [
        "echo `touch made`",
        "echo \"`touch made`\"",
        "echo `echo \\`touch made\\``",
        "echo ${x:-$(touch made)}",
        "echo ${x:-`touch made`}",
        "echo \"${x:-'$(touch made)'}\"",
        "x='a[$(touch made)]'; echo $((x))",
        "x='a[$(touch made)]'; echo $[x]",
        "x='a[$(touch made)]'; echo ${x:x}",
        "x='a[$(touch made)]'; [[ x -eq 1 ]]",
        "x='$(touch made)'; echo ${x@P}",
        "test -v 'a[$(touch made)]'",
        "[ -v 'a[$(touch made)]' ]",
        "printf -v 'a[$(touch made)]' x",
        "[ a > made ]",
        "cat <<E\n`touch made`\nE",
        "cat <<E\n  $(touch made)\nE",
        "cat <<E && touch made\nE",
        "cat <<E > made\nE",
        "cat <<'E'\n E\necho '\nE\ntouch made #'",
        "cat <<< $(touch made)",
        "cat <(touch made); sleep 0.2",
        "echo a\r#; touch made",
        "echo a\\ #; touch made",
        "echo \\ #; touch made",
        "echo a\n\\touch made",
        "echo a\n\\\ntouch made",
        "echo a >& made",
        "echo a &> made",
        "echo a >| made",
        "echo a 1<> made",
        "> made",
        "{ echo a; } > made",
        "find . >/dev/null -fprint made",
        "find . -fpr\\\nint made",
        "find . -{fprint,print} made; find . {-fprint,made}",
        "sort -uo made a.rs",
        "sort --out=made a.rs",
        "uniq a.rs made",
        "sed -n 'w made' a.rs",
        "sed -n 1p a.rs -e 'w made'",
        "ls() { touch made; }; ls",
        "env -S 'touch made'",
        "time touch made",
        "! touch made",
        "if true; then touch made; fi",
        "case a in $(touch made)) ;; esac",
        "echo $'\\'' ; touch made #'",
    ] {
        let project = project();
        assert!(effects(&project, line).iter().any(Effect::changes_something), "{line}");
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", line]).current_dir(project.path("")).output().unwrap();
        assert!(project.path("made").exists(), "bash made nothing of {line}");
    }
}

#[test]
fn a_line_too_deep_or_long_to_check_is_opaque() {
    let project = project();
    let deep = "echo $(".repeat(5_000) + &")".repeat(5_000);
    for line in [deep, "nice ".repeat(20_000) + "ls", "eval ".repeat(20_000), "x".repeat(200_000)] {
        let effects = effects(&project, &line);
        assert!(effects.iter().any(|effect| matches!(effect, Effect::Opaque { .. })));
    }
}
