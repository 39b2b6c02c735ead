//! Secret files, the environment, and names outside the project.

use std::os::unix::fs::symlink;

use bingo_sdk::{Mode, Verdict};

use super::Bench;

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n";

#[tokio::test]
async fn well_known_secret_files_ask_and_their_harmless_namesakes_do_not() {
    let secret = [
        (".env.production", "A=1"),
        ("deploy/Prod.ENV", "A=1"),
        (".env~", "A=1"),
        ("keys/id_ed25519", "x"),
        ("tls.pem", "-----BEGIN CERTIFICATE-----\n-----BEGIN EC PRIVATE KEY-----\n"),
        ("config/master.key", "0123"),
        (".npmrc", "//registry.test/:_authToken=abc"),
        (".aws/credentials", "x"),
        (".docker/config.json", "{}"),
        ("terraform.tfstate", "{}"),
        ("vendor/.git/config", "url = https://me:abc@host.test/a.git"),
    ];
    let harmless = [
        (".env.example", "A="),
        (".env.local.sample", "A="),
        (".environment.rs", ""),
        ("keys/id_ed25519.pub", "x"),
        ("cacert.pem", CERTIFICATE),
        ("web/.npmrc", "save-exact=true\n//registry.test/:_authToken=${NPM_TOKEN}"),
        ("py/.env/pyvenv.cfg", ""),
        ("lib/.git/config", "url = ssh://git@host.test/a.git"),
    ];
    for mode in [Mode::Ask, Mode::Edits, Mode::Plan] {
        let bench = Bench::new(mode, &[], &[]);
        for (files, verdict) in [(&secret[..], "Ask"), (&harmless, "Allow")] {
            for (name, content) in files {
                bench.0.save(name, content);
                bench.expect(verdict, &[&format!("read: {name}"), &format!("cat {name}")]).await;
            }
        }
    }
}

#[tokio::test]
async fn every_way_of_naming_a_secret_file_asks() {
    let bench = Bench::new(Mode::Edits, &[], &[]);
    symlink(".env", bench.0.path("link")).unwrap();
    bench.0.save("dev.conf", "KEY=1");
    symlink("dev.conf", bench.0.path(".env.local")).unwrap();
    let asking = [
        "read: link",
        "read: .env.local",
        "write: .env",
        "cat .e*",
        "rev < .env",
        "echo $(< sub/.env)",
        "cd sub && cut -c2- .env",
        "grep -e KEY .env",
        "grep --reg=KEY .env",
        "grep .e* a.rs",
        "rg --context-separator -g KEY .env",
        "diff --from-file=.env a.rs",
        "git show HEAD:gone/.env",
        "git blame -wS.env a.rs",
        "tree -H . --hintro=.env",
    ];
    bench.expect("Ask", &asking).await;
    let passing = ["ls -l .env", "grep -n .env a.rs", "write: new/.env", "echo A=1 >> .env"];
    bench.expect("Allow", &passing).await;
    bench.expect("Allow", &["[ -f .env ]", "git ls-files .env", "git log --oneline -- .env"]).await;
    Bench::new(Mode::Bypass, &[], &[]).expect("Allow", &["read: .env", "cat .env"]).await;
}

#[tokio::test]
async fn only_an_allow_rule_that_names_a_secret_file_lifts_it() {
    let bench = Bench::new(Mode::Ask, &[], &[]);
    bench.0.save("home/.aws/credentials", "x");
    for (rule, call, is_lifted) in [
        ("read(.env)", "cat sub/.env", true),
        ("read(./.env)", "read: .env", true),
        ("read(**/.env*)", "read: sub/.env", true),
        ("read(~/.aws)", "read: ~/.aws/credentials", true),
        ("edit(.env)", "write: .env", true),
        ("bash(cat .env)", "cat .env", true),
        ("read(./.env)", "read: sub/.env", false),
        ("read", "read: .env", false),
        ("read(sub/**)", "read: sub/.env", false),
        ("read(~)", "read: ~/.aws/credentials", false),
        ("write", "write: .env", false),
        ("bash(cat *)", "cat .env", false),
    ] {
        assert_eq!(bench.allowing(&[rule], call).await == Verdict::Allow, is_lifted, "{rule}");
    }
    let reason = "it reads .env, which may hold secrets".into();
    let rules = vec!["read(./.env)".into()];
    assert_eq!(bench.judge("cat .env").await, Verdict::Ask { reason, rules });
}

#[tokio::test]
async fn a_search_runs_unasked_skips_secret_files_and_says_so() {
    let mut bench = Bench::new(Mode::Plan, &[], &[]);
    bench.0.save(".venv/cacert.pem", CERTIFICATE);
    bench.0.save(".git/config", "KEY = https://me:abc@host.test");
    bench.0.save("it's `a` é.env", "KEY=2\n");
    bench.0.save("src/config", "KEY=3\n");
    let note = "[Skipped, as they may hold secrets or a deny rule hides them: .env, .git/config, \
                it's `a` é.env, sub/.env.]";
    let found = "./a.rs:KEY=1\n./src/b.rs:KEY=1\n./src/config:KEY=3\n";
    for line in [
        "grep -r KEY . | sort",
        "timeout 9 grep -r --include='*' -- KEY . | sort",
        "echo \"`egrep --rec KEY . | sort`\"",
    ] {
        assert_eq!(bench.output(line).await, format!("{found}{note}"), "{line}");
    }
    assert_eq!(bench.output("grep -r --include=a.rs KEY").await, format!("a.rs:KEY=1\n{note}"));
    assert_eq!(bench.output("grep -r KEY src/b.rs .venv").await, "src/b.rs:KEY=1\n");
    for line in ["grep -rv . sub -e", "diff -N sub src", "sh -c 'grep -r KEY sub'"] {
        let output = bench.output(line).await;
        assert!(!output.contains("env:KEY") && !output.contains("< KEY"), "{line}: {output}");
        assert!(output.contains("sub/.env"), "{line}: {output}");
    }
    let mut lifted = Bench::new(Mode::Ask, &["read(.env)"], &[]);
    assert_eq!(lifted.output("grep -r KEY sub").await, "sub/.env:KEY=1\n");
}

#[tokio::test]
async fn ripgrep_is_told_to_skip_the_secret_files_that_it_would_read() {
    let bench = Bench::new(Mode::Ask, &[], &[]);
    bench.0.save(".ignore", "sub\n");
    for (line, expected) in [
        ("rg --hidden KEY | rev", "rg --hidden KEY '--iglob=!.env' | rev"),
        ("rg -uu -- KEY sub", "rg -uu '--iglob=!.env' -- KEY sub"),
        ("rg KEY src", "rg KEY src"),
        ("rg --files", "rg --files"),
    ] {
        let screened = bench.policy(&[]).screen(line, &bench.0.context.session).await.unwrap();
        assert_eq!(screened.line, expected);
    }
}

/// bash is the judge of what each line shows.
#[tokio::test]
async fn no_line_that_shows_a_variable_passes_unasked() {
    let mut bench = Bench::new(Mode::Plan, &[], &[]);
    bench.1.extend(["TOKEN", "npm_token"].map(|name| (name.into(), "made-up".into())));
    for line in [
        "echo $TOKEN",
        "echo \"a${TOKEN}b\" | tr a a",
        "echo $npm_token",
        "false && npm_token=1; echo $npm_token",
        "x=$TOKEN; echo $x",
        "echo ${x:-$TOKEN}",
        "echo \"${x:-'$TOKEN'}\"",
        "echo ${HOME/*/$TOKEN}",
        "echo $\"$TOKEN\"",
        "echo \\\\$TOKEN",
        "printf '%s' a$TOKEN",
        "for x in $TOKEN; do echo $x; done",
        "cat <<< $TOKEN",
        "cat <<E\n  $TOKEN\nE",
        "sh -c 'echo $TOKEN'",
        "basename $(echo $TOKEN)",
        "set",
        "env",
        "env x=1",
        "nice env LANG=C y=2",
        "printenv TOKEN",
        "export",
        "declare -p",
    ] {
        assert_ne!(bench.judge(line).await, Verdict::Allow, "{line}");
        assert!(bench.shell(line).contains("made-up"), "bash showed nothing for {line}");
    }
    bench.expect("Ask", &["echo $UNSET_HERE", "cat /proc/self/environ"]).await;
    let passing = ["echo $HOME $PWD $? '$TOKEN' \\$TOKEN", "n=1; echo $n", "cat <<'E'\n$TOKEN\nE"];
    bench.expect("Allow", &passing).await;

    let allowing = Bench::new(Mode::Ask, &["bash(make *)", "bash(echo *)"], &[]);
    allowing.expect("Allow", &["make $TARGET"]).await;
    allowing.expect("Ask", &["make; echo $TOKEN"]).await;
}

#[tokio::test]
async fn names_outside_the_project_are_reads() {
    let (bench, outside) = (Bench::new(Mode::Ask, &[], &[]), tempfile::tempdir().unwrap());
    std::fs::write(outside.path().join("diary"), "").unwrap();
    symlink(outside.path(), bench.0.path("sub/out")).unwrap();
    symlink(outside.path().join("diary"), bench.0.path("src/link")).unwrap();
    for line in [
        "ls OUT",
        "ls sub/out",
        "ls -RL",
        "ls {src,OUT}",
        "ls $(echo OUT)",
        "cd OUT && ls",
        "cd OUT; echo *",
        "find OUT -name x",
        "find -L .",
        "du -a OUT",
        "tree OUT",
        "stat OUT/diary",
        "[ -f OUT/diary ]",
        "echo OUT/*",
        "echo sub/*/*",
        "echo $PWD/../*",
        "printf '%s' OUT/d*",
        "for f in OUT/*; do echo $f; done",
        "for d in src OUT; do ls $d; done",
        "x='OUT/*'; echo $x",
        "rg --files OUT",
    ] {
        bench.expect("Ask", &[&line.replace("OUT", outside.path().to_str().unwrap())]).await;
    }
    let inside = [
        "ls -la . src/link src/{a,b}.rs \"$PWD/src\" $(pwd)",
        "ls -R; du -sh *; find . -name '*.rs'; stat a.rs; echo src/*",
        "for d in s*/; do ls \"$d\"; done",
        "which ls; df /; cd /; date +%Y",
    ];
    bench.expect("Allow", &inside).await;
    for rule in ["bash(ls *)", "read(/etc)"] {
        assert_eq!(bench.allowing(&[rule], "ls /etc").await, Verdict::Allow);
    }
    let denying = Bench::new(Mode::Bypass, &[], &["read(sub/**)"]);
    denying.expect("Deny", &["ls sub", "echo sub/*"]).await;
}
