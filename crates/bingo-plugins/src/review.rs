//! `/review`: has a sub-agent that can change nothing look over a change.

use bingo_sdk::{
    CallRequest, Command, Expansion, Part, Plugin, Result, SessionInfo, SessionReader, Work,
    async_trait,
};
use serde_json::json;

const NAME: &str = "review";
const UNCOMMITTED: &str = "Review the uncommitted change.\nSee it with `git status --short` and \
    `git diff HEAD`, and read the files that are new. If there is none, say so.";
const NAMED: &str = "If that names a branch, review what it adds since its merge base with the \
    main branch; if it names the main branch, what the present branch adds to that; if it names a \
    commit or a range, that. If it names nothing in git, it is a wish about the review of the \
    uncommitted change, which `git diff HEAD` shows.";
const METHOD: &str = "Read the code around each change, and its callers and tests. Report only \
    what its author would want to fix: bugs, lost data, security holes, broken callers and missing \
    tests. Give each finding with its path and line, what goes wrong and when, the worst first. If \
    you find nothing, say so.";
const RELAY: &str = "A sub-agent has made this review. Pass its findings on, and change nothing \
    until you are asked to.";

pub struct CodeReview;

#[async_trait]
impl Plugin for CodeReview {
    fn name(&self) -> &str {
        NAME
    }

    async fn commands(&self, session: &SessionInfo) -> Vec<Command> {
        let command =
            || Command::new(NAME, "[branch]", "Review the uncommitted change, or a branch");
        Vec::from_iter((!session.is_room()).then(command))
    }

    async fn expand(&self, text: &str, _: &dyn SessionReader) -> Result<Option<Expansion>> {
        let prompt = match crate::argument_of(text, NAME) {
            None => return Ok(None),
            Some("") => format!("{UNCOMMITTED}\n{METHOD}"),
            Some(subject) => format!("Review {subject}\n{NAMED}\n{METHOD}"),
        };
        let calls = vec![CallRequest::new("agent", json!({"prompt": prompt, "read_only": true}))];
        Ok(Some(Expansion::Work(Work::Prompt { more: vec![Part::text(RELAY)], calls })))
    }
}
