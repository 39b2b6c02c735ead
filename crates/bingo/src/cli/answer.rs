//! `bingo answer`.

use std::time::Duration;

use bingo_client::unattended;
use bingo_sdk::{
    Activation, Answer, Code, Error, Event, Frames, Host, IntentId, Interaction, ItemStatus,
    OpenOptions, Origin, Outcome, Question, Result, Selector, SessionId, SessionState, Sharing,
    State, Store,
};
use bingo_surface_print::{Ending, how_to_answer, show_question};
use futures::{StreamExt, TryStreamExt};
use tokio::time::timeout;

use super::{detach, say, shut_down, stored, warn};
use crate::Options;
use crate::join::host;
use crate::storage::Storage;

/// Longer than the gates may take to judge a call anew.
const JUDGING_LIMIT: Duration = Duration::from_secs(30);

pub(super) async fn run(name: &str, words: &str, options: Options) -> Result<Ending> {
    let (session, interaction) = find(&*Storage::of(&options)?.store(), name).await?;
    say(&show_question(&interaction))?;
    if words.trim().is_empty() {
        say(&format!("\nTo answer: {}", how_to_answer(session, &interaction.question)))?;
        return Ok(Ending::Done);
    }
    let answer = read(words.trim(), &interaction.question)?;
    let host = host(options)?;
    let ending = give(&*host, session, &interaction, answer).await;
    shut_down(&*host).await;
    ending
}

/// The question with that id, or else the oldest one of that session. It opens nothing.
async fn find(store: &dyn Store, name: &str) -> Result<(SessionId, Interaction)> {
    let is_named = |open: &Interaction| name.trim().parse() == Ok(open.id);
    let named = stored::find(store, name).await;
    if let Ok(session) = named
        && let Ok(open) = questions(store, session).await
    {
        let gone = || {
            Error::new(Code::NotFound, format!("session {session} has no open question"))
                .hint("it was answered or cancelled; `bingo log` shows how")
        };
        return open.into_iter().next().map(|first| (session, first)).ok_or_else(gone);
    }
    named?;
    for listing in store.list().await?.into_iter().filter(|it| it.state == State::Waiting) {
        if let Some(open) = questions(store, listing.summary.id).await?.into_iter().find(is_named) {
            return Ok((listing.summary.id, open));
        }
    }
    Err(Error::new(
        Code::NotFound,
        format!("no session and no open question has the id {}", name.trim()),
    )
    .hint("`bingo sessions list` shows the sessions that wait"))
}

async fn questions(store: &dyn Store, session: SessionId) -> Result<Vec<Interaction>> {
    let mut state = SessionState::new(session);
    let mut frames = store.read(session, 0);
    while let Some(frame) = frames.try_next().await? {
        state.apply(&frame);
    }
    Ok(state.interactions)
}

fn read(words: &str, question: &Question) -> Result<Answer> {
    let (first, rest) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    let is_permission = matches!(question, Question::Permission { .. });
    match (first.to_lowercase().as_str(), rest.trim()) {
        ("allow", "") if is_permission => Ok(Answer::AllowOnce),
        ("deny", "") => Ok(Answer::Deny { reason: None }),
        ("deny", reason) if is_permission => Ok(Answer::Deny { reason: Some(reason.into()) }),
        _ if is_permission => {
            Err(Error::new(Code::InvalidInput, format!("`{words:.40}` does not answer that"))
                .hint("say allow or deny"))
        }
        _ => Ok(Answer::Text { text: words.into() }),
    }
}

async fn give(
    host: &dyn Host,
    id: SessionId,
    interaction: &Interaction,
    answer: Answer,
) -> Result<Ending> {
    let mut options = OpenOptions::new(Origin::user("bingo answer"));
    options.children = true;
    let mut attachment = host.open(Selector::ById { id }, options).await?;
    let intent = IntentId::generate();
    let said = match answer {
        Answer::AllowOnce => "Allowed.",
        Answer::Deny { .. } => "Denied.",
        _ => "Answered.",
    };
    attachment.session.answer(intent.clone(), interaction.id, answer, Activation::Programmatic);
    let asked_again = timeout(JUDGING_LIMIT, outcome(&mut attachment.frames, &intent, interaction))
        .await
        .unwrap_or(Ok(None))?;
    if let Some(again) = &asked_again {
        warn("the call would no longer do what was shown, so it asks again");
        say(&format!(
            "\n{}\n\nTo answer: {}",
            show_question(again),
            how_to_answer(id, &again.question)
        ))?;
        attachment.session.close().await;
        return Ok(Ending::Failed);
    }
    say(&format!("\n{said} The session goes on. To follow it: bingo --resume {id}"))?;
    if host.sharing(id) != Sharing::Guest {
        let held = host.open(Selector::ById { id }, unattended::options()).await?;
        drop(attachment);
        detach::hold(host, held).await?;
    }
    Ok(Ending::Done)
}

/// Follows an answer until it has taken effect, and gives the question if it is asked again.
async fn outcome(
    frames: &mut Frames,
    intent: &IntentId,
    asked: &Interaction,
) -> Result<Option<Interaction>> {
    let mut is_acked = false;
    let mut is_judged = true;
    while let Some(frame) = frames.next().await {
        match &frame.event {
            Event::IntentAck { intent: acked, outcome } if acked == intent => {
                if let Outcome::Rejected { code, message } = outcome {
                    return Err(Error::new(code.clone(), message));
                }
                is_acked = true;
                is_judged = !is_judged_again(&asked.question);
            }
            Event::InteractionOpened { interaction }
                if is_acked && interaction.item == asked.item =>
            {
                return Ok(Some(interaction.clone()));
            }
            event => {
                is_judged |= event
                    .item()
                    .is_some_and(|item| item.id == asked.item && item.status != ItemStatus::Pending)
            }
        }
        if is_acked && is_judged {
            break;
        }
    }
    if is_acked {
        Ok(None)
    } else {
        Err(Error::new(Code::Closed, "the session closed before it took the answer")
            .hint("answer again"))
    }
}

/// Whether the gates judge the call again after the answer. They do not for a question that is no
/// permission, or that a running tool asked itself.
fn is_judged_again(question: &Question) -> bool {
    let Question::Permission { tool, objections, .. } = question else { return false };
    objections.iter().all(|it| it.gate != *tool)
}
