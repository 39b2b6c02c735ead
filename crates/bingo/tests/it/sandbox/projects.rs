//! Projects are installed from a registry mock, built, tested and committed.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::Trial;
use crate::support::{Run, bash};

/// Serves the folder `registry` beside the project.
struct Registry(Child, String);

impl Drop for Registry {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// `publish` runs in the registry's folder and `set_up` in the project, both with its address in `$URL`.
fn installs_and_commits(publish: &str, set_up: &str, work: &str) {
    let trial = Trial::new("git init -q; mkdir ../registry");
    let mut python = Command::new("python3");
    python
        .args(["-um", "http.server", "-b", "127.0.0.1", "0"])
        .current_dir(trial.sandbox.root.join("registry"));
    let mut child = python.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let registry = Registry(child, format!("127.0.0.1:{}", line.split(' ').nth(5).unwrap()));
    trial.shell(&format!("URL=http://{}; (cd ../registry; {publish}); {set_up}", registry.1));

    let calls = [bash(work), bash("git add -A && git commit -qm built")];
    let mut bingo = trial.command(&calls, &["--allow", &format!("net({})", registry.1)]);
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.rustup");
    let results = bingo
        .env("PATH", std::env::var("PATH").unwrap())
        .env("RUSTUP_HOME", rustup)
        .ran()
        .exits(0)
        .results();
    assert!(
        results[0].1.contains("the answer is 42") && !results[0].1.contains("Exit code"),
        "{results:?}"
    );
    assert_eq!(
        trial.shell("git log --format=%s; ls -A ../home/.cache"),
        "built\nbingo\n",
        "{results:?}"
    );
}

#[test]
#[ignore = "needs Python"]
fn rust() {
    installs_and_commits(
        r#"mkdir -p answer-1.0.0/src an/sw; printf '[package]\nname="answer"\nversion="1.0.0"' >answer-1.0.0/Cargo.toml
        echo 'pub const IT: u8 = 42;' >answer-1.0.0/src/lib.rs; tar czf answer.crate answer-1.0.0
        echo '{"dl":"'$URL'/{crate}.crate"}' >config.json
        echo '{"name":"answer","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum answer.crate | cut -c-64)'"}' >an/sw/answer"#,
        r#"mkdir src ~/.cargo; printf '[source.crates-io]\nreplace-with="mock"\n[source.mock]\nregistry="sparse+%s/"' $URL >~/.cargo/config.toml
        printf '[package]\nname="app"\nedition="2021"\n[dependencies]\nanswer="1"' >Cargo.toml; echo target >.gitignore
        echo 'fn main() { println!("the answer is {}", answer::IT) } #[test] fn it() { main() }' >src/main.rs
        printf 'all:\n\tcargo test && touch src/main.rs && cargo run' >Makefile"#,
        "make",
    );
}

#[test]
#[ignore = "needs Python"]
fn python() {
    installs_and_commits(
        r#"mkdir -p answer w/answer-1.dist-info; cd w; echo IT = 42 >answer.py; touch answer-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: answer\nVersion: 1\n' >answer-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >answer-1.dist-info/WHEEL
        python3 -m zipfile -c ../answer/answer-1-py3-none-any.whl *"#,
        r#"printf -- '--index-url %s\nanswer' $URL >requirements.txt; printf '.venv\n__pycache__' >.gitignore
        printf 'import answer, multiprocessing, unittest\nclass T(unittest.TestCase):\n def test(_): multiprocessing.Lock(); print("the answer is", answer.IT)' >test_it.py"#,
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && .venv/bin/python -m unittest",
    );
}

#[test]
#[ignore = "needs Python and Node"]
fn node() {
    installs_and_commits(
        r#"mkdir package; echo '{"name":"answer","version":"1.0.0"}' >package/package.json; echo 'module.exports = 42' >package/index.js
        tar czf answer.tgz package
        echo '{"name":"answer","versions":{"1.0.0":{"name":"answer","version":"1.0.0","dist":{"tarball":"'$URL'/answer.tgz"}}}}' >answer"#,
        r#"echo registry=$URL >~/.npmrc; echo node_modules >.gitignore; echo 'console.log("the answer is", require("answer"))' >test.js
        echo '{"dependencies":{"answer":"1"},"scripts":{"test":"node test.js"}}' >package.json"#,
        "npm install --no-audit && npm test",
    );
}
