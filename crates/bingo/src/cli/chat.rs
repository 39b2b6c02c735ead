//! `bingo chat`.

use std::sync::Arc;

use bingo_sdk::{Code, Error, Result};
use bingo_surface_chat::Channel;
use bingo_surface_print::Ending;
use futures::StreamExt;

use super::{serving, shut_down, signals, warn};
use crate::config::Layers;
use crate::join::host;
use crate::places::{self, Places};
use crate::{Options, assembly};

pub(super) async fn run(options: Options) -> Result<Ending> {
    let places = Places::find(&options.env, &options.cwd)?;
    let channels = channels(&options, &places)?;
    let host = host(options)?;
    let mut signals = signals::listen()?;
    serving::raise_open_file_limit();

    let stop = async move { signals.next().await.unwrap_or_default() };
    let data = places.data.join("chat");
    let served = bingo_surface_chat::run(host.clone(), channels, data, Arc::new(warn), stop).await;
    shut_down(&*host).await;
    served.map(|()| Ending::Done)
}

pub(super) fn in_its_folder(mut channel: Channel, options: &Options) -> Result<Channel> {
    channel.spec.cwd = places::folder(&options.cwd, &channel.spec.cwd)?;
    Ok(channel)
}

/// The channels that can start. It says what is wrong with each of the others.
fn channels(options: &Options, places: &Places) -> Result<Vec<Channel>> {
    let config = Layers::read(options, places)?.outside_projects()?.chat;
    let configured = config.channels(&options.env, &options.cwd);
    let file = places.config_file();
    if configured.is_empty() {
        return Err(Error::new(Code::Config, "no chat channel is configured").hint(format!(
            "add [chat.telegram], [chat.matrix], [chat.slack] or [chat.feishu] to {}, \
             with a token and the user ids to allow",
            file.display()
        )));
    }
    let flags = assembly::flags(options, places)?;
    let settle = |channel| {
        let mut channel = in_its_folder(channel, options)?;
        let spec = &mut channel.spec;
        // A flag ranks above the config, and would change the session at the next start anyway.
        spec.model.take_if(|_| flags.model.is_some());
        spec.mode.take_if(|_| flags.mode.is_some());
        Ok(channel)
    };
    let mut channels = Vec::new();
    for (name, channel) in configured {
        match channel.and_then(settle) {
            Ok(channel) => channels.push(channel),
            Err(error) => warn(&format!("{name}: {}", error.explained())),
        }
    }
    for Channel { name, .. } in channels.iter().filter(|channel| channel.allow.is_empty()) {
        warn(&format!(
            "{name}: allow is empty, so nobody is admitted; \
             write to the bot, and your id is logged here"
        ));
    }
    if channels.is_empty() {
        let hint = format!("mend the [chat] tables of {}", file.display());
        return Err(Error::new(Code::Config, "no chat channel can start").hint(hint));
    }
    Ok(channels)
}
