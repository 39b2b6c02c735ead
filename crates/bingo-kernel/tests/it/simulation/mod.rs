//! The real kernel among random clients, models, tools and faults. See docs/reference/testing.md.
//!
//! A `run` is a series of processes on one `disk`. Its `client`s make random `moves`, and the
//! `cast` plays the model and the tools, and a `critic` observes.
//! All of them report to the `referee`, who has a `book` on
//! each session. One seeded generator makes every choice, and time is virtual.

mod book;
mod cast;
mod client;
mod critic;
mod disk;
mod moves;
mod referee;
mod run;
mod tree;
mod unattended;

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use self::referee::Report;

/// What a thousand seeds must have been through, or else the checks prove little.
const MILESTONES: &str = "kill,power cut,shutdown,failed append,failed sync,death in a step,\
    lagged,compacted,rewound,retried,answered,withdrawn,repeated,forked,cancelled open,\
    call run,blob,request extended,view compared,child,grandchild,child asked,open child compared,\
    closed child compared,woken,noted,signal,extension,write announced,objected,sent back,\
    send-backs spent,text stored,paused,goal met,goal stalled,goal paused,\
    goal out of budget,goal resumed,question survived,schedule ran,long wait,fallback,snapshot";

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn play(seed: u64, trace: bool) -> Option<Report> {
    catch_unwind(|| run::play(seed, trace)).ok()
}

fn fail(seed: u64) -> ! {
    panic!("seed {seed} failed: replay it with SIM_SEED={seed}")
}

#[test]
fn the_promises_hold() {
    if let Some(seed) = setting("SIM_SEED") {
        return drop(play(seed, true).unwrap_or_else(|| fail(seed)));
    }
    let time = setting("SIM_SECONDS").map(Duration::from_secs);
    let count = setting("SIM_SEEDS").unwrap_or(if time.is_some() { u64::MAX } else { 1000 });
    let (first, start) = (setting("SIM_FROM").unwrap_or(0), Instant::now());
    let seeds = Mutex::new(first..first.saturating_add(count));
    let totals = Mutex::new(BTreeMap::<&str, u64>::new());
    let next =
        || seeds.lock().unwrap().next().filter(|_| time.is_none_or(|it| start.elapsed() < it));
    let work = || {
        while let Some(seed) = next() {
            let Some(report) = play(seed, false) else {
                *seeds.lock().unwrap() = 0..0;
                fail(seed);
            };
            for (what, count) in report.tally.into_iter().chain([("seeds", 1)]) {
                *totals.lock().unwrap().entry(what).or_default() += count;
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let totals = totals.into_inner().unwrap();
    println!("from seed {first}, in {:.1?}: {totals:#?}", start.elapsed());
    if totals.get("seeds") >= Some(&1000) {
        let missed: Vec<_> = MILESTONES.split(',').filter(|it| !totals.contains_key(it)).collect();
        assert!(missed.is_empty(), "no seed came to {missed:?}");
    }
}

#[test]
fn a_seed_replays_the_same_run() {
    let report = |seed| play(seed, false).unwrap_or_else(|| fail(seed));
    for seed in 0..20 {
        assert_eq!(report(seed), report(seed), "seed {seed}");
    }
    assert_ne!(report(0), report(1));
}
