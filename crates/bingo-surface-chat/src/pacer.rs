//! Keeps a channel's calls within the platform's limits.
//!
//! The platform counts a call at some time between its start and its end. So a call fills a place
//! in its buckets from its start until one whole stretch after its end, and no delay on the way can
//! bring two calls closer than the limit allows.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::platform::Rate;

/// For a platform whose clock is coarse or runs slow.
const MARGIN: Duration = Duration::from_millis(20);

/// The first to ask goes first, but what is urgent goes before any draft.
pub(crate) struct Pacer(mpsc::UnboundedSender<Word>);

enum Word {
    Wants(Waiter),
    /// With the time for which the platform wants no more, if the call was made.
    Ended(Vec<Rate>, Option<Duration>),
}

struct Waiter {
    rates: Vec<Rate>,
    urgent: bool,
    grant: oneshot::Sender<Permit>,
}

/// Permission for one call. Dropping it unspent gives its place back.
pub(crate) struct Permit {
    pacer: mpsc::UnboundedSender<Word>,
    rates: Vec<Rate>,
    pause: Option<Duration>,
}

impl Permit {
    /// The call has ended, and its buckets take no other for `pause`.
    pub(crate) fn spend(mut self, pause: Duration) {
        self.pause = Some(pause);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pacer.send(Word::Ended(mem::take(&mut self.rates), self.pause)).ok();
    }
}

impl Pacer {
    /// Permits are given while the future runs, and it never ends.
    pub(crate) fn new() -> (Self, impl Future<Output = ()>) {
        let (sender, words) = mpsc::unbounded_channel();
        (Self(sender.clone()), pace(sender, words))
    }

    /// There is none once the channel has stopped.
    pub(crate) async fn permit(&self, rates: Vec<Rate>, urgent: bool) -> Option<Permit> {
        let (grant, granted) = oneshot::channel();
        self.0.send(Word::Wants(Waiter { rates, urgent, grant })).ok()?;
        granted.await.ok()
    }
}

async fn pace(pacer: mpsc::UnboundedSender<Word>, mut words: mpsc::UnboundedReceiver<Word>) {
    let mut buckets = Buckets::new();
    let mut waiters = Vec::<Waiter>::new();
    loop {
        let now = Instant::now();
        buckets.retain(|_, bucket| bucket.expire(now));
        let mut next = None;
        for waiter in mem::take(&mut waiters) {
            match opening(&buckets, &waiter, now) {
                _ if waiter.grant.is_closed() => {}
                Some(time) if time <= now => {
                    let Waiter { rates, grant, .. } = waiter;
                    for rate in &rates {
                        bucket(&mut buckets, rate, now).start(now);
                    }
                    grant.send(Permit { pacer: pacer.clone(), rates, pause: None }).ok();
                }
                time => {
                    next = next.into_iter().chain(time).min();
                    waiters.push(waiter);
                }
            }
        }
        let word = tokio::select! {
            Some(word) = words.recv() => word,
            () = sleep_until(next.unwrap_or(now)), if next.is_some() => continue,
        };
        match word {
            Word::Wants(waiter) => {
                let at = waiters.partition_point(|other| other.urgent || !waiter.urgent);
                waiters.insert(at, waiter);
            }
            Word::Ended(rates, pause) => {
                let now = Instant::now();
                for rate in &rates {
                    bucket(&mut buckets, rate, now).end(rate, pause, now);
                }
            }
        }
    }
}

/// One name may have several limits, such as one for a second and one for a minute.
type Buckets = HashMap<(String, Duration), Bucket>;

fn bucket<'a>(buckets: &'a mut Buckets, rate: &Rate, now: Instant) -> &'a mut Bucket {
    let empty = Bucket { running: 0, expiries: VecDeque::new(), started: now, paused_until: now };
    buckets.entry((rate.bucket.clone(), rate.per)).or_insert(empty)
}

/// When all of its buckets have room, unless that depends on a call that is running.
fn opening(buckets: &Buckets, waiter: &Waiter, now: Instant) -> Option<Instant> {
    waiter.rates.iter().try_fold(now, |time, rate| {
        let bucket = buckets.get(&(rate.bucket.clone(), rate.per));
        Some(time.max(bucket.map_or(Some(now), |bucket| bucket.opening(rate, waiter.urgent))?))
    })
}

struct Bucket {
    running: usize,
    /// When each call that has ended stops counting.
    expiries: VecDeque<Instant>,
    /// When the latest call began.
    started: Instant,
    paused_until: Instant,
}

impl Bucket {
    fn start(&mut self, now: Instant) {
        self.running += 1;
        self.started = now;
    }

    fn end(&mut self, rate: &Rate, pause: Option<Duration>, now: Instant) {
        self.running -= 1;
        if let Some(pause) = pause {
            self.expiries.push_back(now + rate.per + MARGIN);
            self.paused_until = self.paused_until.max(now + pause);
        }
    }

    /// Says whether anything is left to remember.
    fn expire(&mut self, now: Instant) -> bool {
        self.expiries.drain(..self.expiries.partition_point(|&expiry| expiry <= now));
        self.running > 0 || !self.expiries.is_empty() || self.paused_until > now
    }

    /// Drafts leave a quarter of the bucket to what is urgent. Past its half they are spread
    /// out, or a reply would stream in a burst and then stand still.
    fn opening(&self, rate: &Rate, urgent: bool) -> Option<Instant> {
        let room = if urgent { rate.calls } else { rate.calls - rate.calls / 4 }.max(1);
        let used = self.running + self.expiries.len();
        let mut time = self.paused_until;
        if let Some(excess) = used.checked_sub(room) {
            time = time.max(*self.expiries.get(excess)?);
        }
        if !urgent && used * 2 >= rate.calls {
            time = time.max(self.started + rate.per.div_f64(room as f64));
        }
        Some(time)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn start() -> Pacer {
        let (pacer, pacing) = Pacer::new();
        tokio::spawn(pacing);
        pacer
    }

    fn rate(bucket: &str, calls: usize) -> Rate {
        Rate { bucket: bucket.into(), calls, per: SECOND }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hundred_chats_share_a_bucket_fairly_and_no_jitter_breaks_a_limit() {
        let (pacer, end) = (&start(), Instant::now() + 30 * SECOND);
        let chats = (0..100).map(|chat| async move {
            let (mut random, mut counted) = (fastrand::Rng::with_seed(chat), Vec::new());
            while Instant::now() < end {
                let rates = vec![rate("all", 30), rate(&chat.to_string(), 1)];
                let permit = pacer.permit(rates, counted.is_empty()).await.unwrap();
                sleep(Duration::from_millis(random.u64(..200))).await;
                counted.push(Instant::now());
                sleep(Duration::from_millis(random.u64(..50))).await;
                permit.spend(Duration::ZERO);
            }
            counted
        });
        let chats = join_all(chats).await;
        assert!(chats.iter().all(|times| times.windows(2).all(|two| two[1] - two[0] > SECOND)));
        let counts = || chats.iter().map(Vec::len);
        assert!(counts().min() >= Some(5) && counts().max() <= counts().min().map(|n| n + 1));
        let mut all = chats.concat();
        all.sort();
        assert!(all.windows(31).all(|calls| calls[30] - calls[0] > SECOND));
    }

    #[tokio::test(start_paused = true)]
    async fn what_is_urgent_overtakes_the_drafts_once_a_pause_is_over() {
        let (pacer, began) = (&start(), Instant::now());
        pacer.permit(vec![rate("all", 1)], true).await.unwrap().spend(7 * SECOND);
        let calls = [false, false, true].map(|urgent| async move {
            pacer.permit(vec![rate("all", 1)], urgent).await.unwrap().spend(Duration::ZERO);
            began.elapsed().as_secs()
        });
        assert_eq!(join_all(calls).await, [8, 9, 7]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_unspent_permit_costs_nothing() {
        let (pacer, began) = (start(), Instant::now());
        for _ in 0..3 {
            pacer.permit(vec![rate("all", 1)], true).await.unwrap();
        }
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}
