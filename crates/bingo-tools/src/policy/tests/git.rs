//! What git shows and starts, in real repositories.

use std::os::unix::fs::symlink;

use bingo_sdk::{Mode, Verdict};

use super::Bench;

const COMMIT: &str = "git -c user.name=a -c user.email=a@a.test commit -qm";

/// Every file has been committed once, and has changed since.
fn repository(mode: Mode, deny: &[&str]) -> Bench {
    let bench = Bench::new(mode, &[], deny);
    bench.shell(&format!(
        "git init -q; echo home > .gitignore; mkdir private
         for f in .env old.env private/机密.txt; do echo hidden-1 > $f; done; git add .; {COMMIT} one
         git rm -q old.env; {COMMIT} two; git tag v1
         for f in .env private/机密.txt; do echo hidden-2 >> $f; done; echo open-2 >> a.rs"
    ));
    bench
}

#[tokio::test]
async fn git_runs_unasked_and_leaves_out_denied_and_secret_files() {
    let mut bench = repository(Mode::Plan, &["read(private/**)"]);
    for (line, shown) in [
        ("git diff", "+open-2"),
        ("git --no-pager diff HEAD~1 -- . | cat", "+open-2"),
        ("cd src && git diff", "+open-2"),
        ("git diff --stat -p --line-prefix=x", "+open-2"),
        ("git diff --stat -s -p", "+open-2"),
        ("git diff '*'", "+open-2"),
        ("git log -p", "+KEY=1"),
        ("git log --oneline --graph -u -5 --invert-grep --grep -s", "+KEY=1"),
        ("git show v1~1", "+KEY=1"),
    ] {
        assert!(bench.shell(line).contains("hidden-"), "{line}");
        let output = bench.output(line).await;
        assert!(output.contains(shown) && !output.contains("hidden-"), "{line}: {output}");
        assert!(output.contains("private/机密.txt") && output.ends_with(".]"), "{line}: {output}");
    }
    for line in ["git diff a.rs", "git status -s", "git log --stat", "git show HEAD:a.rs"] {
        assert_eq!(bench.output(line).await, bench.shell(line));
    }
    bench.expect("Ask", &["git show v1~1:old.env", "git blame v1~1 -- old.env"]).await;
    bench.expect("Ask", &["git diff .env", "git log -L1,1:old.env v1~1"]).await;
    bench.expect("Deny", &["cd src; git show :private/机密.txt"]).await;
}

#[tokio::test]
async fn git_is_refused_where_it_cannot_leave_a_hidden_file_out() {
    let mut bench = repository(Mode::Ask, &[]);
    let blob = bench.shell("git add .env; git rev-parse v1~1:old.env");
    let staged = bench.shell("git rev-parse --short :.env");
    let (blob, staged) = (format!("git show {blob}"), format!("git show {staged}"));
    for line in [&blob, &staged, "git status -v", "git log -p --full-diff a.rs", "sh -c 'git show'"]
    {
        assert!(bench.shell(line).contains("hidden-"), "{line}");
        let output = bench.output(line).await;
        assert!(output.starts_with("It was not run: it would show "), "{line}: {output}");
    }
}

#[tokio::test]
async fn a_deny_rule_holds_for_git_commands_that_are_allowed() {
    let mut bench = repository(Mode::Bypass, &["read(private/**)", "read(*.env)"]);
    for line in [
        "git -C src diff",
        "git diff $(git rev-parse HEAD)",
        "git grep hidden",
        "git grep hidden v1~1",
        "git add -A && git diff --cached",
        "git stash -q; git stash show -p; git stash pop -q",
    ] {
        bench.shell("git -c user.name=a -c user.email=a@a.test stash -q; git stash apply -q");
        let output = bench.output(line).await;
        assert!(output.contains("机密") && !output.contains("hidden-"), "{line}: {output}");
    }
    bench.expect("Deny", &["git cat-file -p v1~1:old.env"]).await;
}

#[tokio::test]
async fn an_address_with_a_token_asks_and_one_without_does_not() {
    let bench = repository(Mode::Ask, &[]);
    bench.shell("git remote add origin ssh://git@host.test/a.git");
    bench.expect("Allow", &["git remote -v", "cat .git/config"]).await;
    for login in ["me:abc", "ghp_madeup0123456789"] {
        bench.shell(&format!("git remote set-url origin https://{login}@host.test/a.git"));
        bench.expect("Ask", &["git remote -v | rev", "cat .git/config", "git config -l"]).await;
        bench.expect("Allow", &["git remote", "git status"]).await;
    }
}

/// git is the judge: each line starts the program, which makes the file `ran`.
#[tokio::test]
async fn a_read_only_command_starts_no_program_that_the_repository_chose() {
    let attribute = |name| format!("echo '* {name}=x' > .gitattributes");
    let nested =
        format!("git init -q in; cd in; touch f; git add f; {COMMIT} f; cd ..; git add in");
    let signed = "git cat-file commit HEAD | sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----' \
                  | git hash-object -t commit -w --stdin | xargs git update-ref HEAD";
    for (setup, line) in [
        ("git config core.fsmonitor $P".into(), "git status"),
        ("git config -f inc core.fsmonitor $P; git config include.path ../inc".into(), "git diff"),
        ("git config diff.external $P".into(), "cd src && git diff"),
        (attribute("diff") + "; git config diff.x.textconv $P", "git log -p"),
        (attribute("filter") + "; git config filter.x.clean $P", "git diff --stat"),
        ("cp $P .git/hooks/post-index-change; touch -d 2001-01-01 src/b.rs".into(), "git status"),
        (nested + "; git -C in config core.fsmonitor $P", "git status"),
        (format!("{signed}; git config gpg.program $P"), "git log --format=%G?"),
    ] {
        let bench = repository(Mode::Plan, &[]);
        bench.shell(&format!(
            "P=$PWD/p; mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch %s/ran' $PWD > p; chmod +x p
             {setup}; rm -f ran"
        ));
        bench.expect("Deny", &[line]).await;
        assert!(!bench.0.path("ran").exists(), "judging {line} started it");
        bench.shell(line);
        assert!(bench.0.path("ran").exists(), "git started nothing after {setup}");
    }
}

#[tokio::test]
async fn the_users_own_settings_and_ordinary_local_ones_ask_nothing() {
    let mut bench = repository(Mode::Ask, &[]);
    bench.shell(
        "mkdir home; git config --global filter.x.clean cat; git config --global diff.external echo
         git config filter.lfs.process 'git-lfs filter-process'; git config core.fsmonitor false
         git config core.pager less; git config gpg.program gpg2; git config core.hooksPath .husky/_
         git config core.sshCommand 'ssh -i key'",
    );
    bench.expect("Allow", &["git status", "git diff", "git log -p"]).await;

    bench.shell("git config remote.origin.promisor true; touch ls rgrc");
    let reason = "it runs `git show`, and the repository names a program in core.sshcommand".into();
    let rules = vec!["bash(git show)".into()];
    assert_eq!(bench.judge("git show").await, Verdict::Ask { reason, rules });
    assert_eq!(bench.allowing(&["bash(git show)"], "git show").await, Verdict::Allow);

    bench.1.insert("RIPGREP_CONFIG_PATH".into(), "rgrc".into());
    bench.1.insert("PATH".into(), ".:/usr/bin:/bin".into());
    bench.0.context.session.cwd.push("src");
    bench.shell("touch ls rgrc");
    bench.expect("Ask", &["ls", "rg a"]).await;
}

#[tokio::test]
async fn edits_asks_for_whatever_runs_later_wherever_it_lives() {
    let mut bench = repository(Mode::Edits, &[]);
    bench.expect("Allow", &["write: tools/hooks/pre-commit"]).await;
    bench.shell(&format!(
        "git config core.hooksPath tools/hooks; git config include.path ../shared.cfg
         mkdir -p tools/hooks settings home; touch tools/lint.sh tools/clean.sh
         ln -s ../lint.sh tools/hooks/pre-push; git config filter.x.clean 'sh tools/clean.sh'
         git init -q --separate-git-dir store lib; (cd lib; {COMMIT} x --allow-empty)
         git -C lib config core.hooksPath ci"
    ));
    symlink("settings", bench.0.path(".bingo")).unwrap();
    symlink("../dotfiles/zshrc", bench.0.path("home/.zshrc")).unwrap();
    let path = format!("{}:/usr/bin:/bin", bench.0.path("venv/bin").display());
    bench.1.insert("PATH".into(), path);
    let guarded = "tools/hooks/pre-commit Tools/HOOKS/x tools/lint.sh tools/clean.sh shared.cfg \
                   settings/config.toml dotfiles/zshrc lib/ci/pre-commit store/config venv/bin/cat \
                   own/rules/a.rhai web/.envrc .husky/pre-commit .Claude/settings.json \
                   .vscode/tasks.json .bashrc .config/git/config";
    for path in guarded.split(' ') {
        bench.expect("Ask", &[&format!("write: {path}"), &format!("echo > {path}")]).await;
    }
    for path in ["tools/other.sh", "lib/a.rs", "AGENTS.md", ".gitignore", ".github/ci.yml"] {
        bench.expect("Allow", &[&format!("write: {path}")]).await;
    }
}

#[tokio::test]
async fn a_changed_hooks_path_is_seen_by_a_policy_that_knew_the_old_one() {
    let bench = repository(Mode::Edits, &[]);
    let (policy, root) = (bench.policy(&[]), &bench.0.context.session.cwd);
    assert!(!policy.is_guarded(&root.join("hooks/a"), root).await);
    bench.shell("git config core.hooksPath hooks");
    assert!(policy.is_guarded(&root.join("hooks/a"), root).await);
}

#[tokio::test]
async fn leaving_a_file_out_changes_neither_the_commits_shown_nor_a_saved_patch() {
    let mut bench = repository(Mode::Edits, &[]);
    bench.shell(&format!(
        "echo hidden-3 > prod.env; git add prod.env; {COMMIT} three; git add .env; {COMMIT} four
         echo hidden-4 >> .env; mkdir empty"
    ));
    for line in ["git log -p -1", "git show"] {
        let output = bench.output(line).await;
        assert!(output.contains("four") && !output.contains("hidden-"), "{line}: {output}");
    }
    for line in [
        "git log -p -1 -- .",
        "git diff --no-index empty .",
        "git diff -I",
        "git diff > saved.patch",
        "git diff --exit-code && echo clean",
    ] {
        let output = bench.output(line).await;
        assert!(output.starts_with("It was not run: it would show "), "{line}: {output}");
    }
}

#[tokio::test]
async fn a_search_names_the_ordinary_files_that_it_skips_with_a_hidden_one() {
    let mut bench = Bench::new(Mode::Ask, &[], &[]);
    bench.shell("mkdir .docker; echo OLD | tee .docker/config.json > src/config.json");
    let output = bench.output("grep -rn OLD .").await;
    assert!(output.contains("so search them by path: src/config.json."), "{output}");
}
