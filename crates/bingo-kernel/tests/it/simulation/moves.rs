//! What clients do, at random.

use std::time::Duration;

use bingo_sdk::*;
use tokio::time::timeout;

use super::referee::ensure;
use super::run::Run;
use crate::doubles::KEY;
use crate::rig::options;

impl Run {
    pub(super) async fn make_move(&mut self, host: &dyn Host) {
        let (stage, who) = (self.stage.clone(), self.stage.index(self.clients.len()));
        let client = &mut self.clients[who];
        let (Some(link), Some(view)) = (&mut client.link, &client.view) else {
            return self.attach(host, who).await;
        };
        let (session, cursors, view) = (link.session.id(), view.cursors(), view.root());
        let fresh = |intent| (IntentId::from(stage.name()), intent);
        let (id, intent) = match stage.roll(43) {
            0 => return client.link = None,
            1 => return client.link.take().unwrap().session.close().await,
            2 | 3 => return client.is_stalled = !client.is_stalled,
            4 => return link.frames = link.session.tree_since(cursors),
            40 | 41 => {
                return drop(
                    link.session.signal("p", stage.pick(&["a", "b"]), stage.payload()).await,
                );
            }
            42 => return drop(link.session.extend("p", "a", stage.payload()).await),
            5 => {
                let turn = stage.choose(view.items.iter()).and_then(|item| item.turn);
                if host.fork(session, turn.filter(|_| stage.roll(2) == 0)).await.is_ok() {
                    stage.referee().count("forked");
                }
                return;
            }
            6..=9 => {
                let earlier = self.sent.iter().filter(|(to, ..)| *to == session);
                let Some((_, id, intent)) = stage.choose(earlier) else { return };
                stage.referee().count("repeated");
                (id.clone(), intent.clone())
            }
            10..=12 => fresh(Intent::Interrupt(stage.pick(&[
                Scope::Head,
                Scope::Head,
                Scope::All,
                Scope::Pause,
            ]))),
            13..=18 if !view.queue.is_empty() => {
                let steering = view.queue.iter().find(|entry| entry.input.steers());
                let entry = steering.or_else(|| stage.choose(&view.queue)).unwrap();
                fresh(Intent::Withdraw(entry.intent.clone()))
            }
            19..=32 if !view.interactions.is_empty() => {
                let (text, deny) = (format!("use {KEY}"), Answer::Deny { reason: None });
                let answers = [Answer::AllowOnce, Answer::AllowAlways, Answer::Text { text }, deny];
                let (interaction, answer) = (view.interactions[0].id, stage.pick(&answers));
                fresh(Intent::Answer { interaction, answer, activation: Activation::Keyboard })
            }
            _ => {
                let text = match stage.roll(20) {
                    0 | 1 => "/compact".into(),
                    2..=4 => format!("/rewind {}", 1 + stage.roll(3)),
                    5 => format!("! {}", stage.call_input()),
                    6 => format!("@ {}", stage.call_input()),
                    7 => stage.pick(&["/model fake/small", "/model fake/large", "/plan"]).into(),
                    8 => stage.pick(&["/new", "/title Mine", "/show $KEY", " "]).into(),
                    9 => format!("is {KEY} my key?"),
                    10 | 11 => stage.pick(&super::unattended::COMMANDS).into(),
                    _ => format!("do {}", stage.name()),
                };
                fresh(Intent::Submit(Input::Text { text, steer: stage.roll(3) == 0 }))
            }
        };
        if stage.referee().trace {
            println!("-- client {who} sends {id}: {intent:?}");
        }
        link.sent.push(id.clone());
        link.session.send(id.clone(), intent.clone());
        self.sent.push((session, id, intent));
    }

    /// Mostly joins the oldest session, so that clients meet and its history grows.
    async fn attach(&mut self, host: &dyn Host, who: usize) {
        let stage = &self.stage;
        self.sessions.retain(|id| stage.referee().books.contains_key(id));
        let selector = match (self.sessions.first(), stage.roll(12)) {
            (Some(&id), 3..) => Selector::ById { id },
            (Some(_), 1..) => Selector::ById { id: stage.choose(stage.sessions()).unwrap() },
            _ => {
                let model = Some(stage.pick(&["fake/small", "fake/large"]).into());
                let spec = Spec {
                    cwd: "/project".into(),
                    key: Some(stage.name()),
                    model,
                    ..Spec::default()
                };
                Selector::Create { spec }
            }
        };
        let mut options = options();
        options.children = stage.roll(2) == 0;
        options.dormant = stage.roll(4) == 0;
        let patience = Duration::from_millis(stage.pick(&[0, 2, 1000, 1000, 1000]));
        let opened = match timeout(patience, host.open(selector.clone(), options.clone())).await {
            Ok(opened) => opened,
            Err(_) => {
                stage.referee().count("cancelled open");
                host.open(selector, options.clone()).await
            }
        };
        match opened {
            Ok(attachment) => {
                self.sessions.push(attachment.session.id());
                self.clients[who].attach(attachment, options.children, stage.roll(3) > 0);
            }
            Err(error) => stage.referee().judge(|_| {
                ensure!("opens", error.code == Code::Io, error);
                Ok(())
            }),
        }
    }
}
