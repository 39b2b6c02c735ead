//! What a run is to do, and handing that to its session.

use bingo_client::Submission;
use bingo_client::goal::{self, Goal};
use bingo_client::schema::{self, Demand};
use bingo_sdk::{
    Code, Error, Input, IntentId, OpenOptions, Part, Result, Selector, Session, SessionState,
};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::output::Format;
use crate::questions::OnQuestion;
use crate::report::Report;

/// One input for one session.
#[derive(Clone, Debug)]
pub struct Job {
    pub selector: Selector,
    pub options: OpenOptions,
    /// Without one, the run follows the work that the session had begun.
    pub input: Option<Input>,
    pub format: Format,
    /// stdout is a terminal, so the answer is made inert. Otherwise it is written as it came.
    pub terminal: bool,
    /// The check of a goal, whose objective is the input.
    pub until: Option<String>,
    /// The JSON Schema that the answer must fit.
    pub schema: Option<Value>,
    pub on_question: OnQuestion,
    /// Where the run publishes its report, for the caller to read at any time.
    pub report: watch::Sender<Report>,
}

impl Job {
    pub fn new(
        selector: Selector,
        options: OpenOptions,
        input: Option<Input>,
        format: Format,
    ) -> Self {
        Self {
            selector,
            options,
            input,
            format,
            terminal: false,
            until: None,
            schema: None,
            on_question: OnQuestion::Deny,
            report: watch::Sender::default(),
        }
    }
}

/// Stores what the job asks of the answer, and submits its input.
pub(crate) async fn begin(
    job: &mut Job,
    session: &dyn Session,
    snapshot: &SessionState,
) -> Result<Submission> {
    let Some(mut input) = job.input.take() else { return follow(job, snapshot) };
    let prompt = IntentId::generate();
    if let Some(check) = &job.until {
        if snapshot.turn.is_some() || !snapshot.queue.is_empty() {
            let error =
                Error::new(Code::Busy, "--until needs an idle session, and this one has work");
            let hint =
                format!("send /goal, or end that work: bingo sessions stop {}", session.id());
            return Err(error.hint(hint));
        }
        // The goal may wake the session before the prompt comes, which must then join that turn.
        if let Input::Text { steer, .. } | Input::Mixed { steer, .. } | Input::Parts { steer, .. } =
            &mut input
        {
            *steer = true;
        }
        let objective = input.to_parts().into_iter().take(1).collect::<Vec<_>>();
        let goal = Goal::new(&Part::plain_text(&objective), Some(check), true, snapshot.seq);
        session.extend(goal::PLUGIN, goal::KIND, goal.payload()).await?;
    }
    if let Some(schema) = job.schema.clone() {
        input = with_part(input, Part::text(schema::instruction(&schema)));
        let demand = Demand { schema, prompt: prompt.clone(), mismatches: 0 };
        session.extend(schema::PLUGIN, schema::KIND, json!(demand)).await?;
    }
    session.submit(prompt.clone(), input);
    Ok(Submission::new(prompt))
}

fn follow(job: &Job, snapshot: &SessionState) -> Result<Submission> {
    if snapshot.turn.is_none() && Goal::current(snapshot).is_none() {
        let error = Error::new(
            Code::InvalidInput,
            "the prompt is empty, and the session has no work to go on with",
        );
        return Err(error.hint("give one as an argument or on stdin"));
    }
    job.report.send_modify(|report| report.is_accepted = true);
    Ok(Submission::earlier(snapshot.turn.as_ref().map(|turn| turn.id)))
}

fn with_part(input: Input, part: Part) -> Input {
    match input {
        Input::Text { text, steer } => Input::Mixed { text, parts: vec![part], steer },
        Input::Mixed { text, parts, steer } => {
            Input::Mixed { text, parts: [parts, vec![part]].concat(), steer }
        }
        input => {
            Input::Parts { parts: [input.to_parts(), vec![part]].concat(), steer: input.steers() }
        }
    }
}
