//! The manual: its links lead somewhere, its examples work, and its page of commands is the
//! program's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::json;

use crate::support::{Run, Sandbox, program};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[derive(Default)]
struct Page {
    path: PathBuf,
    anchors: BTreeSet<String>,
    links: Vec<String>,
    /// Each with the words after its opening fence.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let source = fs::read_to_string(&path).unwrap();
        let mut page = Self { path: path.canonicalize().unwrap(), ..Self::default() };
        let mut text = String::new();
        let mut fence = String::new();
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(words))) => {
                    text.clear();
                    fence = words.to_string();
                }
                Event::Text(more) | Event::Code(more) => text += &more,
                Event::End(TagEnd::Heading(_)) => {
                    page.anchors.insert(anchor(&text));
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push((std::mem::take(&mut fence), text.clone()))
                }
                _ => {}
            }
        }
        page
    }

    fn blocks(&self, fence: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |(own, _)| own == fence).map(|(_, text)| text.as_str())
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

fn pages() -> Vec<Page> {
    let folders = ["", "docs", "docs/tutorial", "docs/guides", "docs/reference"];
    let files =
        folders.iter().flat_map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    let paths = files.map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Page::read).collect()
}

fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut shell = Command::new("bash");
    shell.args(["-ec", script]).current_dir(&sandbox.project).stdin(Stdio::null()).env_clear();
    shell.envs(sandbox.bingo().get_envs().map(|(name, value)| (name, value.unwrap())));
    shell.env_remove("BINGO_HOME");
    shell.env("PATH", format!("{}:/usr/bin:/bin", program().parent().unwrap().display()));
    shell
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_in_the_contents() {
    let pages = pages();
    let mut broken = Vec::new();
    let mut listed = BTreeSet::new();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let target = target.canonicalize().ok();
            let has_anchor =
                |it: &Page| Some(&it.path) == target.as_ref() && it.anchors.contains(anchor);
            if target.is_none() || !anchor.is_empty() && !pages.iter().any(has_anchor) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
            if page.path.ends_with("README.md") {
                listed.extend(target);
            }
        }
    }
    let unlisted = pages
        .iter()
        .filter(|page| !listed.contains(&page.path) && !page.path.ends_with("README.md"));
    broken.extend(unlisted.map(|page| format!("{} is not listed", page.path.display())));
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_examples_that_are_marked_run_work_from_an_empty_home() {
    let mut ran = 0;
    for page in pages() {
        let script = String::from_iter(page.blocks("sh run"));
        if !script.is_empty() {
            let sandbox = Sandbox::new();
            let model = sandbox.script(json!([{"text": "Done."}]));
            println!("{}", page.path.display());
            shell(&sandbox, &script).env("BINGO_MODEL", model).ran().exits(0);
            ran += 1;
        }
    }
    assert!(ran >= 10, "{ran}");
}

#[test]
fn the_other_examples_use_commands_and_flags_that_exist() {
    let sandbox = Sandbox::new();
    let pages = pages();
    let blocks =
        pages.iter().flat_map(|page| page.blocks("sh")).map(|block| block.replace("\\\n", " "));
    let blocks = Vec::from_iter(blocks);
    let lines = BTreeSet::from_iter(
        blocks.iter().flat_map(|block| block.lines()).filter(|line| line.starts_with("bingo ")),
    );
    assert!(lines.len() > 40);
    for line in lines {
        // What follows these is the shell's, or another program's.
        let end =
            [" #", " |", " >", " <", " &", " -- "].iter().filter_map(|mark| line.find(mark)).min();
        println!("{line}");
        // The parser refuses a wrong word before it comes to `--help`, and then nothing runs.
        let help = shell(&sandbox, &format!("{} --help", &line[..end.unwrap_or(line.len())])).ran();
        assert!(help.exits(0).stdout.contains("Usage:"));
    }
}

#[test]
fn the_configs_load() {
    let pages = pages();
    let configs = Vec::from_iter(pages.iter().flat_map(|page| page.blocks("toml")));
    assert!(configs.len() > 5);
    for config in configs {
        let sandbox = Sandbox::new();
        sandbox.configure(config);
        println!("{config}");
        assert_eq!(sandbox.run(&["config"]).exits(0).stderr, "");
    }
}

/// Adds a command's help, and its subcommands'. A section that was `shown` already is left out.
fn describe(sandbox: &Sandbox, words: &[&str], page: &mut String, shown: &mut BTreeSet<String>) {
    let help = sandbox.run(&[words, &["--help"]].concat()).exits(0).stdout;
    let is_new = |section: &&str| {
        !section.starts_with("Session options:") || shown.insert(section.trim_end().into())
    };
    let text = Vec::from_iter(help.split("\n\n").filter(is_new)).join("\n\n");
    let name = [&["bingo"], words].concat().join(" ");
    *page += &format!("\n## {name}\n\n```text\n{}\n```\n", text.trim_end());
    let commands = help.split("\n\n").find_map(|section| section.strip_prefix("Commands:\n"));
    let names = commands
        .unwrap_or_default()
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| !["", "help"].contains(name)) {
        describe(sandbox, &[words, &[name]].concat(), page, shown);
    }
}

#[test]
fn the_page_of_commands_is_what_help_says() {
    let mut page = String::from(
        "# Commands and flags\n\n\
         This page is generated from `--help`. \
         The session options stand once, under `bingo`, and the commands\n\
         that run sessions take them too. \
         [The command line](cli.md) explains prompts, resuming and exit codes.\n",
    );
    describe(&Sandbox::new(), &[], &mut page, &mut BTreeSet::new());
    let path = Path::new(ROOT).join("docs/reference/command-line.md");
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "write it again with UPDATE_GOLDEN=1");
}
