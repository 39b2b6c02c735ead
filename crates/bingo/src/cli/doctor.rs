//! `bingo doctor`. It calls no model and no chat platform, and opens no session.

mod checks;
mod others;
mod store;

use bingo_sdk::{Error, Result};
use bingo_surface_print::{Ending, Format};
use futures::StreamExt;
use serde::Serialize;

use self::checks::Checks;
use super::{say, signals};
use crate::Options;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warn,
    Fail,
    /// It needs something that failed.
    Skip,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl Finding {
    fn ok(message: impl Into<String>) -> Self {
        Self { status: Status::Ok, message: message.into(), hint: None }
    }

    fn warn(Error { message, hint, .. }: Error) -> Self {
        Self { status: Status::Warn, message, hint }
    }

    fn unused(message: String) -> Self {
        Self { status: Status::Warn, message, hint: None }
    }

    fn fail(error: Error) -> Self {
        Self { status: Status::Fail, ..Self::warn(error) }
    }

    fn skip(broken: &str) -> Self {
        Self { status: Status::Skip, ..Self::ok(format!("not checked until {broken} is mended")) }
    }
}

pub(super) async fn run(format: Format, options: &Options) -> Result<Ending> {
    let mut report = Report { format, failures: 0 };
    let mut signals = signals::listen()?;
    tokio::select! {
        examined = examine(options, &mut report) => examined?,
        // Dropping the checks stops the servers that they started.
        _ = signals.next() => return Ok(Ending::Interrupted),
    }
    Ok(if report.failures == 0 { Ending::Done } else { Ending::Failed })
}

/// The checks that may have to wait come last.
async fn examine(options: &Options, report: &mut Report) -> Result<()> {
    let (checks, config) = match Checks::read(options) {
        Ok(read) => read,
        Err(error) => return report.add("config", vec![Finding::fail(error)]),
    };
    report.add("config", config)?;
    report.add("model", checks.model())?;
    report.add("prompt", checks.instructions())?;
    report.add("sandbox", checks.sandbox())?;
    report.add("rules", checks.rules())?;
    report.add("skills", checks.library())?;
    report.add("imports", checks.imports())?;
    report.add("chat", checks.chat())?;
    report.add("store", checks.store().await)?;
    report.add("mcp", checks.servers().await)
}

struct Report {
    format: Format,
    failures: usize,
}

impl Report {
    fn add(&mut self, check: &str, findings: Vec<Finding>) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            check: &'a str,
            #[serde(flatten)]
            finding: &'a Finding,
        }

        for finding in &findings {
            self.failures += usize::from(finding.status == Status::Fail);
            say(&match self.format {
                Format::Json => serde_json::json!(Line { check, finding }).to_string(),
                _ => text(check, finding),
            })?;
        }
        Ok(())
    }
}

fn text(check: &str, Finding { status, message, hint }: &Finding) -> String {
    let status = match status {
        Status::Ok => "ok",
        Status::Warn => "warn",
        Status::Fail => "FAIL",
        Status::Skip => "skip",
    };
    let hint = hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    format!("{status:<6}{check:<8}{message}{hint}").replace('\n', &format!("\n{:14}", ""))
}
