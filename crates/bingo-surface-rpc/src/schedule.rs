//! The order in which a connection's requests are decided.
//!
//! Requests that name one session run in the order sent, and so do those that need the host.
//! An intent for an open session does not need the host, so it never waits for a slow open.

use std::collections::{HashSet, VecDeque};

use bingo_sdk::{Selector, SessionId};

use crate::methods::{Call, OpenParams};

/// What a call needs to itself while it runs.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    session: Option<SessionId>,
    host: bool,
}

impl Claim {
    fn of(call: &Call, is_open: impl Fn(SessionId) -> bool) -> Self {
        // A session that is not open may be the one that an earlier request is opening.
        let on = |session| Self { session: Some(session), host: !is_open(session) };
        let host = |session| Self { session, host: true };
        match call {
            Call::Submit(params) => on(params.session),
            Call::Interrupt(params) => on(params.session),
            Call::Answer(params) => on(params.session),
            Call::Withdraw(params) => on(params.session),
            Call::Configure(params) => on(params.session),
            Call::Rewind(params) => on(params.session),
            Call::Redo(params) => on(params.session),
            Call::Compact(params) => on(params.session),
            Call::Events(params) => on(params.session),
            Call::Snapshot(params) => on(params.session),
            Call::Image(params) => on(params.session),
            Call::Extend(params) | Call::Signal(params) => on(params.session),
            Call::Open(OpenParams { selector: Selector::ById { id }, .. }) => host(Some(*id)),
            Call::Fork(params) => host(Some(params.session)),
            Call::Close(params) | Call::Delete(params) => host(Some(params.session)),
            Call::Initialize(_)
            | Call::Open(_)
            | Call::List(_)
            | Call::History(_)
            | Call::Blob(_)
            | Call::Catalog(_)
            | Call::Shutdown(_) => host(None),
        }
    }

    pub(crate) fn session(self) -> Option<SessionId> {
        self.session
    }
}

#[derive(Clone, Default)]
struct Claimed {
    sessions: HashSet<SessionId>,
    host: bool,
}

impl Claimed {
    fn is_empty(&self) -> bool {
        !self.host && self.sessions.is_empty()
    }

    /// Takes what `claim` needs, and says whether all of it was free.
    fn take(&mut self, claim: Claim) -> bool {
        let session_was_free = claim.session.is_none_or(|session| self.sessions.insert(session));
        let host_was_free = !(claim.host && self.host);
        self.host |= claim.host;
        session_was_free && host_was_free
    }
}

/// Calls that wait or run, each with a `T` that says where its reply goes.
pub(crate) struct Schedule<T> {
    waiting: VecDeque<(Call, T)>,
    running: Claimed,
}

impl<T> Schedule<T> {
    pub(crate) fn new() -> Self {
        Self { waiting: VecDeque::new(), running: Claimed::default() }
    }

    pub(crate) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub(crate) fn push(&mut self, call: Call, tag: T) {
        self.waiting.push_back((call, tag));
    }

    /// The first call that nothing before it holds up. Its claim stands until it is released.
    pub(crate) fn next(&mut self, is_open: impl Fn(SessionId) -> bool) -> Option<(Call, T, Claim)> {
        if self.waiting.is_empty() {
            return None;
        }
        let mut ahead = self.running.clone();
        let place = self.waiting.iter().position(|(call, _)| match call {
            Call::Shutdown(_) => ahead.is_empty(),
            call => ahead.take(Claim::of(call, &is_open)),
        })?;
        let (call, tag) = self.waiting.remove(place)?;
        let claim = Claim::of(&call, is_open);
        self.running.take(claim);
        Some((call, tag, claim))
    }

    /// Takes out the calls that have not started.
    pub(crate) fn clear(&mut self) -> Vec<T> {
        self.waiting.drain(..).map(|(_, tag)| tag).collect()
    }

    pub(crate) fn release(&mut self, claim: Claim) {
        self.running.host &= !claim.host;
        if let Some(session) = claim.session {
            self.running.sessions.remove(&session);
        }
    }
}
