//! What a long history costs: `cargo bench -p bingo --bench history [-- --uncompacted ITEMS…]`.
//!
//! The real kernel writes one session to the file store, turn by turn, and is measured at each
//! size. Every figure is a median. The model's window is 200,000 tokens, so the session compacts
//! as a real one would; with `--uncompacted` the whole history stays in the context.
//!
//! - `open` is a resume in a fresh process, from building the host to the first frame, with the
//!   journal in the page cache and syncing on. `memory` is that process's peak, where Linux tells.
//! - `delta` is the time between two deltas at a subscriber.
//! - `durable` is a whole further turn divided by its durable frames. Syncing is off here, since
//!   the disk's time would hide the kernel's.

mod work;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use bingo::sdk::{Event, Frames, Input, SessionId, Spec, TurnStatus};
use bingo::{Bingo, Environment, Options, PreparedSession, Started};
use futures::StreamExt;

use self::work::{DELTAS, Look, Model, STREAM};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const WINDOW: u64 = 200_000;
const PROMPT: &str = "The parser fails on a trailing comma. Find the cause, mend it, add a test.";
const SAMPLES: usize = 5;

fn bingo(folder: &Path, window: u64, sync: bool) -> Result<Bingo> {
    let env = Environment::from([("BINGO_HOME".into(), "bingo".into())]);
    let mut options = Options::new(env, folder.into());
    options.overrides.push(format!("store.sync={sync}").parse()?);
    let builder = Bingo::builder(options).event_buffer_capacity(2 * DELTAS);
    Ok(builder.provider(Model { window, requests: 0.into() }).tool(Look).build()?)
}

struct Client {
    started: Started,
    frames: Frames,
    seq: u64,
}

#[derive(Default)]
struct Turn {
    time: Duration,
    items: usize,
    durable: u32,
    deltas: Vec<Instant>,
}

impl Client {
    async fn start(mut prepared: PreparedSession) -> Result<Self> {
        let mut frames = prepared.subscribe()?;
        let started = prepared.start().await?;
        let seq = frames.next().await.ok_or("the session did not open")?.seq;
        Ok(Self { started, frames, seq })
    }

    async fn turn(&mut self, prompt: &str) -> Result<Turn> {
        let (mut turn, start) = (Turn::default(), Instant::now());
        self.started.session.submit(self.seq.to_string().into(), Input::text(prompt));
        while let Some(frame) = self.frames.next().await {
            self.seq = frame.seq;
            turn.durable += u32::from(frame.event.is_durable());
            match &frame.event {
                Event::ItemDelta { .. } => turn.deltas.push(Instant::now()),
                Event::ItemCompleted { .. } => turn.items += 1,
                Event::TurnCompleted { status: TurnStatus::Completed { .. }, .. } => {
                    return Ok(Turn { time: start.elapsed(), ..turn });
                }
                Event::TurnCompleted { status, .. } => return Err(format!("{status:?}").into()),
                _ => {}
            }
        }
        Err("the subscription ended in a turn".into())
    }
}

fn median<T: Ord>(mut samples: Vec<T>) -> T {
    samples.sort();
    samples.swap_remove(samples.len() / 2)
}

/// Runs in a process of its own. Prints microseconds, and the peak of memory in KiB or else 0.
async fn open(folder: &Path, id: SessionId) -> Result {
    let start = Instant::now();
    let bingo = bingo(folder, WINDOW, true)?;
    let _client = Client::start(bingo.prepare_resume_session(id)).await?;
    let time = start.elapsed();
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    println!("{} {}", time.as_micros(), peak.unwrap_or("0").trim());
    bingo.host().shutdown().await;
    Ok(())
}

fn open_afresh(folder: &Path, id: SessionId) -> Result<(Duration, u32)> {
    let mut command = Command::new(env::current_exe()?);
    let output = command.arg("open").arg(folder).arg(id.to_string()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let failure = || String::from_utf8_lossy(&output.stderr).into_owned();
    let (micros, peak) = printed.trim().split_once(' ').ok_or_else(failure)?;
    Ok((Duration::from_micros(micros.parse()?), peak.parse()?))
}

async fn measure(window: u64, sizes: &[usize]) -> Result {
    let folder = tempfile::tempdir()?;
    let bingo = bingo(folder.path(), window, false)?;
    let mut client = Client::start(bingo.prepare_session(Spec::default())).await?;
    let id = client.started.session.id();
    let journal = folder.path().join(format!("bingo/sessions/{id}/journal.jsonl"));
    let mut items = 0;
    println!("  items     journal       open      memory      delta    durable");
    for &size in sizes {
        while items < size {
            items += client.turn(PROMPT).await?.items;
        }
        client.started.session.close().await;
        let stored = fs::metadata(&journal)?.len() as f64 / f64::from(1 << 20);
        let opens = (0..SAMPLES).map(|_| open_afresh(folder.path(), id));
        let (times, peaks): (Vec<_>, Vec<_>) = opens.collect::<Result<_>>()?;
        let (open, memory) = (median(times), f64::from(median(peaks)) / 1024.0);
        print!("{items:7} {stored:7.1} MiB {open:>10.1?} {memory:7.1} MiB");

        client = Client::start(bingo.prepare_resume_session(id)).await?;
        let (mut delta, mut durable) = (Vec::new(), Vec::new());
        for _ in 0..SAMPLES {
            let (streamed, worked) = (client.turn(STREAM).await?, client.turn(PROMPT).await?);
            assert_eq!(streamed.deltas.len(), DELTAS);
            delta.push((streamed.deltas[DELTAS - 1] - streamed.deltas[0]) / (DELTAS as u32 - 1));
            durable.push(worked.time / worked.durable);
            items += streamed.items + worked.items;
        }
        println!(" {:>10.1?} {:>10.1?}", median(delta), median(durable));
    }
    bingo.host().shutdown().await;
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let (flags, arguments): (Vec<String>, Vec<_>) =
        env::args().skip(1).partition(|word| word.starts_with("--"));
    let sizes = match &arguments[..] {
        [verb, folder, id] if verb == "open" => return open(folder.as_ref(), id.parse()?).await,
        [] => vec![1_000, 10_000, 100_000],
        sizes => sizes.iter().map(|size| Ok(size.parse()?)).collect::<Result<_>>()?,
    };
    let compacts = !flags.iter().any(|flag| flag == "--uncompacted");
    measure(if compacts { WINDOW } else { 1 << 40 }, &sizes).await
}
