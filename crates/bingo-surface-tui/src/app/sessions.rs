//! Opening sessions, moving between them, and hearing what their frames ask for.

use std::mem;

use bingo_sdk::{Attachment, Result, Selector, SessionId};
use ratatui::text::{Line, Span};

use super::App;
use super::leaving::release;
use super::link::{Link, News};
use crate::composer::Draft;
use crate::{text, theme};

/// What becomes of the session on show when another has opened.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Move {
    /// It is left for one that was there before.
    Resume,
    /// It is left for one that was made for us.
    New,
    /// It is kept, to come back to.
    Visit,
    /// It was lost, and this is the same session again.
    Recover,
}

impl App {
    pub(super) fn start(&mut self) {
        let name = Span::styled("bingo", theme::STRONG);
        let cwd = text::inert(&self.launch.cwd.display().to_string());
        let rest = Span::styled(format!(" {} · {cwd}", env!("CARGO_PKG_VERSION")), theme::FAINT);
        self.finished.push(text::clip(Line::from(vec![name, rest]), self.width()));
        self.wants_gap = true;
        match self.launch.selector.take() {
            Some(selector @ Selector::Create { .. }) => self.open(selector, Move::New),
            Some(selector) => self.open(selector, Move::Resume),
            None => self.pick_session(),
        }
        if let Some(text) = self.launch.prompt.take() {
            self.submit(Draft { text, images: Vec::new() }, false);
        }
    }

    pub(super) fn open(&mut self, selector: Selector, how: Move) {
        if mem::replace(&mut self.opening, true) {
            return;
        }
        let host = self.host.clone();
        let mut options = self.launch.options.clone();
        options.children = true;
        // Only the first opening is for the input of the command line.
        self.launch.options.dormant = false;
        let open = async move { host.open(selector, options).await };
        self.later(open, move |app, opened| app.opened(opened, how));
    }

    pub(super) fn open_id(&mut self, id: SessionId, how: Move) {
        self.open(Selector::ById { id }, how);
    }

    fn opened(&mut self, opened: Result<Attachment>, how: Move) {
        self.opening = false;
        let mut link = match opened {
            Ok(attachment) => Link::new(attachment),
            Err(error) if self.link.is_none() => {
                self.ending = Some(Err(error));
                return;
            }
            Err(error) => {
                // It was meant for the session that did not open.
                while let Some(unsent) = self.unsent.pop_back() {
                    self.composer.restore(unsent.draft);
                }
                return self.complain(&error.explained());
            }
        };
        link.is_blank = how == Move::New;
        match how {
            Move::New => self.collect_finished(),
            _ => self.announce(&link, if link.is_room() { "Room" } else { "Resumed" }),
        }
        match (self.link.take(), how) {
            (None, _) => {}
            (Some(old), Move::Visit) if self.home.is_none() => self.home = Some(old),
            (Some(old), Move::Recover) => link.resend(old.sent),
            (Some(old), _) => self.let_go(old),
        }
        if matches!(how, Move::New | Move::Resume)
            && let Some(home) = self.home.take()
        {
            self.let_go(home);
        }
        self.link = Some(link);
        self.wants_gap = true;
    }

    fn announce(&mut self, link: &Link, what: &str) {
        let summary = &link.root().summary;
        let name = summary.key.as_ref().filter(|_| link.is_room()).or(summary.title.as_ref());
        let name = name.map_or_else(|| summary.id.to_string(), |name| text::glimpse(name));
        let mut words = format!("{what}: {name}");
        if summary.cwd != self.launch.cwd {
            words += &format!(", in {}", summary.cwd.display());
        }
        self.say(&words, theme::FAINT);
    }

    /// Leaves a room for the session that it was opened from.
    pub(super) fn go_home(&mut self) {
        let Some(mut home) = self.home.take() else { return };
        self.announce(&home, "Back in");
        home.news.push(News::Catalog);
        if let Some(room) = self.link.replace(home) {
            self.let_go(room);
        }
    }

    fn let_go(&mut self, link: Link) {
        if link.is_lost {
            let unheard = link.sent.iter().filter(|sent| sent.is_typed() && !sent.is_queued);
            for sent in unheard {
                self.take_back(sent.input.to_parts());
            }
        }
        self.ask(|host| release(host, link), |_, ()| {});
    }

    /// A turn that was left behind would have nobody to answer its questions.
    pub(super) fn may_move(&mut self) -> bool {
        let is_busy = self.home.as_ref().or(self.link.as_ref()).is_some_and(Link::is_busy);
        if is_busy {
            self.hint = Some("Wait for the turn to end, or interrupt it".into());
        }
        !is_busy
    }

    pub(super) fn hear_news(&mut self) {
        if let Some(home) = &mut self.home {
            for bell in home.news.extract_if(.., |news| matches!(news, News::Bell(_))) {
                if let News::Bell(words) = bell {
                    _ = self.screen.notify(words);
                }
            }
        }
        let Some(link) = &mut self.link else { return };
        let id = link.session.id();
        let returned = link.take_returned();
        for news in mem::take(&mut link.news) {
            match news {
                _ if self.ending.is_some() => {}
                News::Bell(words) => _ = self.screen.notify(words),
                News::Successor(next) => self.open_id(next, Move::New),
                News::Catalog => {
                    let host = self.host.clone();
                    // It fails only for a session that has closed, which its frames tell.
                    self.later(async move { host.catalog(Some(id)).await }, |app, catalog| {
                        if let Ok(catalog) = catalog {
                            app.set_commands(catalog.commands);
                        }
                    });
                }
                News::Previewed(turn, prompt) => self.confirm_rewind(turn, &prompt),
                News::PreviewedTyped(command) => self.confirm_typed_rewind(command),
                News::Lost => self.report_loss(),
            }
        }
        if !returned.is_empty() {
            self.take_back(returned);
        }
    }

    fn report_loss(&mut self) {
        self.finish_transcript();
        self.say("The session was lost. Press Enter to open it again.", theme::WARNING);
    }

    /// Opens a lost session again, and says whether there was one.
    pub(super) fn recover(&mut self) -> bool {
        let lost = self.link.as_ref().filter(|link| link.is_lost).map(|link| link.session.id());
        let Some(id) = lost else { return false };
        self.open_id(id, Move::Recover);
        true
    }
}
