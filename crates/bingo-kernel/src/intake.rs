//! Checks what clients send, in order, before the actor sees it. Some checks need the store, and
//! what got past them could spoil every later request of the session.

use bingo_sdk::limits::{PROMPT, encoded_len};
use bingo_sdk::{Answer, Code, Error, Input, Intent, Part, Result, SessionId, image};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::actor::Mail;
use crate::jobs::Workshop;
use crate::machine::Message;

pub(crate) async fn run(session: SessionId, shop: &Workshop, from: &mut UnboundedReceiver<Mail>) {
    while let Some(mut mail) = from.recv().await {
        if let Mail::Machine(Message::Intent { intent, .. }) = &mut mail
            && let Ok(unchecked) = intent
            && let Err(error) = check(session, shop, unchecked).await
        {
            *intent = Err(error);
        }
        shop.post(mail);
    }
}

async fn check(session: SessionId, shop: &Workshop, intent: &mut Intent) -> Result<()> {
    match intent {
        Intent::Submit(Input::Text { text, .. }) => {
            check_size(text)?;
            shop.secrets.mask(text);
            check_not_blank(text.trim().is_empty())
        }
        Intent::Submit(Input::Parts { parts, .. }) => {
            check_size(parts)?;
            shop.secrets.mask_parts(parts);
            check_not_blank(Part::plain_text(parts).trim().is_empty())?;
            for part in parts {
                adopt(session, shop, part).await?;
            }
            Ok(())
        }
        Intent::Submit(_) => Err(unknown("input", "`text` or `parts`")),
        Intent::Answer {
            answer: Answer::Text { text } | Answer::Deny { reason: Some(text) },
            ..
        } => {
            shop.secrets.mask(text);
            check_size(text)
        }
        _ => Ok(()),
    }
}

/// An image must be sound, and must last as long as this session even if another stored it.
async fn adopt(session: SessionId, shop: &Workshop, part: &mut Part) -> Result<()> {
    match part {
        Part::Text { .. } => Ok(()),
        Part::Image { blob, media_type } => {
            let bytes = shop.blobs.blob(blob).await?;
            *media_type = image::check(&bytes)?.to_owned();
            shop.blobs.put_blob(session, bytes).await.map(drop)
        }
        _ => Err(unknown("part", "`text` or `image`")),
    }
}

fn check_size(input: &impl serde::Serialize) -> Result<()> {
    if encoded_len(input) <= PROMPT {
        return Ok(());
    }
    let message = format!("the prompt is past the limit of {} MiB", PROMPT >> 20);
    Err(Error::new(Code::Limit, message).hint("put it in a file and name the file"))
}

fn check_not_blank(is_blank: bool) -> Result<()> {
    match is_blank {
        true => Err(Error::new(Code::InvalidInput, "the prompt is empty").hint("say what to do")),
        false => Ok(()),
    }
}

fn unknown(what: &str, kinds: &str) -> Error {
    Error::new(Code::InvalidInput, format!("that kind of {what} is not known"))
        .hint(format!("use {kinds}"))
}
