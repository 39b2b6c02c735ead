//! Tool calls as an editor shows them.

use std::path::Path;

use agent_client_protocol_schema::v1 as acp;
use base64::prelude::{BASE64_STANDARD, Engine};
use bingo_sdk::{
    CallKind, Effect, FileRecord, Host, Item, ItemStatus, Part, Preview, ToolCall, View,
};

use super::diffs;

const LONGEST_TITLE: usize = 200;

/// All of a call but its content. `who` names the sub-agent that makes it.
pub(super) fn describe(item: &Item, who: Option<&str>, cwd: &Path) -> Option<acp::ToolCall> {
    let call = item.call()?;
    let kind = match call.label().kind {
        CallKind::Read => acp::ToolKind::Read,
        CallKind::Edit => acp::ToolKind::Edit,
        CallKind::Search => acp::ToolKind::Search,
        CallKind::Execute => acp::ToolKind::Execute,
        CallKind::Fetch => acp::ToolKind::Fetch,
        CallKind::Plan | CallKind::Delegate => acp::ToolKind::Think,
        _ => acp::ToolKind::Other,
    };
    let has_failed = call.output.as_ref().is_some_and(|output| output.is_error);
    let status = match item.status {
        ItemStatus::Pending => acp::ToolCallStatus::Pending,
        ItemStatus::Running => acp::ToolCallStatus::InProgress,
        ItemStatus::Completed if !has_failed => acp::ToolCallStatus::Completed,
        _ => acp::ToolCallStatus::Failed,
    };
    let locations = call.effects.iter().filter_map(|effect| match effect {
        Effect::Read { path } | Effect::Write { path } => {
            path.to_str().map(acp::ToolCallLocation::new)
        }
        _ => None,
    });
    let title = who.map(|who| format!("{who}: ")).unwrap_or_default() + &title(call, cwd);
    let described = acp::ToolCall::new(item.id.to_string(), title).kind(kind).status(status);
    Some(described.locations(locations.collect()).raw_input(call.input.clone()))
}

fn title(call: &ToolCall, cwd: &Path) -> String {
    let label = call.label();
    // A command is never cut short: its title is what the user approves.
    if let Some(command) = label.command() {
        return command.into();
    }
    let inside = Path::new(&label.subject).strip_prefix(cwd).ok().and_then(Path::to_str);
    let subject = inside.unwrap_or(&label.subject).lines().next().unwrap_or_default();
    format!("{} {subject:.LONGEST_TITLE$}", call.name).trim_end().into()
}

/// What a call has to show, if it has begun to.
pub(super) async fn content(call: &ToolCall, host: &dyn Host) -> Vec<acp::ToolCallContent> {
    let Some(output) = &call.output else {
        return Vec::from_iter(call.progress.as_deref().map(verbatim));
    };
    if let Some(view) = output.view.as_ref().filter(|_| !output.is_error) {
        return vec![shown(view, call.files.first(), host).await];
    }
    let mut content = Vec::new();
    for part in &output.parts {
        content.extend(match part {
            Part::Text { text } => Some(verbatim(text)),
            _ => block(part, host).await.map(Into::into),
        });
    }
    content
}

/// What a call would do, for the person who is asked.
pub(super) async fn proposed(preview: &Preview, host: &dyn Host) -> Vec<acp::ToolCallContent> {
    let change = shown(&preview.view, preview.file.as_ref(), host).await;
    [change].into_iter().chain(preview.notes.iter().map(|note| verbatim(note))).collect()
}

async fn shown(view: &View, file: Option<&FileRecord>, host: &dyn Host) -> acp::ToolCallContent {
    if let (View::Diff { text }, Some(file)) = (view, file)
        && let Some(diff) = diffs::whole(file, text, host).await
    {
        return diff.into();
    }
    markdown(view).into()
}

pub(super) async fn block(part: &Part, host: &dyn Host) -> Option<acp::ContentBlock> {
    match part {
        Part::Text { text } => Some(text.as_str().into()),
        Part::Image { blob, media_type } => Some(match host.blob(blob).await {
            Ok(bytes) => acp::ContentBlock::Image(acp::ImageContent::new(
                BASE64_STANDARD.encode(bytes),
                media_type,
            )),
            Err(error) => format!("[an image that cannot be read: {error}]").into(),
        }),
        _ => None,
    }
}

/// Editors draw text as Markdown, which a tool's output is not.
pub(super) fn verbatim(output: &str) -> acp::ToolCallContent {
    fenced("", output).into()
}

pub(super) fn markdown(view: &View) -> String {
    match view {
        View::Markdown { text } => text.clone(),
        View::Diff { text } => fenced("diff", text),
        View::Code { language, text } => fenced(language, text),
        _ => fenced("", &view.to_string()),
    }
}

fn fenced(language: &str, text: &str) -> String {
    bingo_sdk::text::fenced(language, text.trim_end_matches('\n'))
}
