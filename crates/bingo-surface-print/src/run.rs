//! One headless run: open, submit, follow the frames, close.

use std::pin::pin;
use std::time::Duration;

use bingo_sdk::{Attachment, Host, Result, Selector, Sharing};
use futures::{Stream, StreamExt, stream};
use tokio::io::AsyncWrite;

use crate::ending::Ending;
use crate::job::{Job, begin};
use crate::output::Output;
use crate::printer::Printer;
use crate::questions::OnQuestion;
use crate::response::Response;
use crate::stop::Stop;

/// How long an interrupted run waits for its turn to end, and for its output to be read.
const GRACE: Duration = Duration::from_secs(3);

/// Runs `job` until its session and every sub-agent are at rest. It returns an error only if a
/// session cannot be opened, or the job cannot begin in it.
///
/// The first of the `interrupts` ends the turn, and waits up to three seconds for that. The second
/// returns at once.
pub async fn run(
    host: &dyn Host,
    mut job: Job,
    stdout: impl AsyncWrite,
    stderr: impl AsyncWrite,
    interrupts: impl Stream<Item = ()>,
) -> Result<Ending> {
    let mut interrupts = pin!(interrupts.chain(stream::pending()));
    job.options.children = true;
    // A run that waits stands in for a person, so that no other run denies its questions.
    job.options.answers = job.on_question == OnQuestion::Wait;
    // A prompt wakes the session, and a command such as `/rewind` must not.
    job.options.dormant = job.input.is_some();
    let is_new = matches!(job.selector, Selector::Create { .. });
    let Attachment { session, snapshot, frames } = tokio::select! {
        biased;
        opened = host.open(job.selector.clone(), job.options.clone()) => opened?,
        _ = interrupts.next() => return Ok(Ending::Interrupted),
    };
    job.report.send_modify(|report| report.session = Some(session.id()));
    let is_following = job.input.is_none();
    let submission = begin(&mut job, &*session, &snapshot).await?;
    let stop = Stop::new(host, &*session, submission.id().clone());
    let (stdout, stderr) = (pin!(stdout), pin!(stderr));
    let output = (Output::new(stdout), Output::new(stderr));
    let response = Response::new(&snapshot, submission, is_following);
    let mut printer = Printer::new(&*session, &stop, snapshot, response, output, &job);
    // Apart from the printer, so that interrupts work while it waits on a full pipe.
    let interrupted = async {
        interrupts.next().await;
        stop.send();
        // The reader or the holder may be stuck, and a script sends only one signal.
        let _ = tokio::time::timeout(GRACE, interrupts.next()).await;
    };
    let ending = tokio::select! {
        biased;
        () = interrupted => return Ok(Ending::Interrupted),
        ending = printer.follow(frames) => ending,
    };
    // Otherwise `--continue` would pick it over the session that has the work.
    if is_new && printer.is_blank && stop.sharing() == Sharing::Alone {
        let _ = host.delete(session.id()).await;
    }
    if let Some(id) = printer.response.successor {
        // Closing wrote to the old session, and `--continue` takes the one written last.
        host.open(Selector::ById { id }, job.options.clone()).await?.session.close().await;
    }
    if stop.sharing() == Sharing::Holder {
        if !printer.tree.is_settled() {
            printer.progress.say("other clients are attached, so the running turn finishes first");
        }
        tokio::select! {
            _ = async { tokio::join!(host.hand_over(), printer.report()) } => {}
            _ = interrupts.next() => return Ok(Ending::Interrupted),
        }
    }
    Ok(ending)
}
