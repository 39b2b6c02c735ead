//! `read`: a page of numbered lines, or an image.

use std::fs::File;
use std::io::{self, BufReader, Read as _, Seek};
use std::num::NonZeroUsize;
use std::sync::Arc;

use bingo_sdk::{
    BlobHasher, BlobId, CallKind, Effect, FileRecord, ItemId, Label, SessionInfo, ToolContext,
    ToolOutput, ToolResult, TypedTool,
};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::lines::{Lines, Wanted};
use super::{Target, disk, text};
use crate::Policy;
use crate::outputs::{self, StoredOutput};
use crate::paths::Home;
use crate::work::{Outcome, blocking, until_cancelled};
use crate::{image, sniff};

/// Each read holds a few buffers, or one image until it is stored.
static READS: Semaphore = Semaphore::const_new(8);

pub(crate) struct Read {
    pub(crate) home: Home,
    pub(crate) policy: Arc<Policy>,
}

/// Read a file as numbered lines, or look at an image.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    limit: Option<NonZeroUsize>,
}

enum Content {
    Lines(Lines),
    Image(Vec<u8>),
    Binary,
}

impl TypedTool for Read {
    const NAME: &str = "read";
    type Input = Input;

    fn label(&self, input: Input) -> Label {
        Label::new(CallKind::Read, input.path)
    }

    fn effects(&self, input: Input, session: &SessionInfo) -> Outcome<Vec<Effect>> {
        if ItemId::is_output_path(&input.path) {
            return Ok(Vec::new());
        }
        Ok(vec![Effect::Read { path: self.home.resolve(&session.cwd, input.path)? }])
    }

    async fn run(&self, input: Input, context: &dyn ToolContext) -> Outcome {
        let wanted = Wanted {
            first: input.offset.unwrap_or(1).max(1),
            limit: input.limit.map_or(usize::MAX, NonZeroUsize::get),
        };
        if ItemId::is_output_path(&input.path) {
            return until_cancelled(context, read_output(&input.path, wanted, context)).await;
        }
        let target = Target::new(&self.home, &self.policy, &input.path, context)?;
        until_cancelled(context, read(target, wanted, context)).await
    }
}

async fn read_output(path: &str, wanted: Wanted, context: &dyn ToolContext) -> Outcome {
    let _slot = READS.acquire().await;
    let StoredOutput { text, images } = outputs::load(path, context).await?;
    let lines =
        blocking(move |_| Lines::scan(&text[..], b'\n', wanted).map_err(|error| error.to_string()))
            .await?;
    let mut output = ToolOutput::text(lines.into_text()?);
    output.parts.extend(images);
    Ok(output.into())
}

async fn read(target: Target, wanted: Wanted, context: &dyn ToolContext) -> Outcome {
    let _slot = READS.acquire().await;
    let (Target { name, path, .. }, (hash, content)) = blocking(move |_| {
        let file = disk::open(&target.path).map_err(|error| target.cannot_read(error))?;
        let file = file.ok_or_else(|| target.missing())?;
        let loaded = load(&file, wanted).map_err(|error| target.cannot_read(error))?;
        Ok((target, loaded))
    })
    .await?;
    let (unseen, output) = match content {
        Content::Lines(lines) => (lines.unseen(), ToolOutput::text(lines.into_text()?)),
        Content::Image(bytes) => (Vec::new(), image::show(&name, bytes, context).await?),
        Content::Binary => return Err(text::binary(&name)),
    };
    let file = FileRecord::new(path, hash, None).with_unseen(unseen);
    Ok(ToolResult::from(output).with_files(vec![file]))
}

fn load(mut file: &File, wanted: Wanted) -> io::Result<(BlobId, Content)> {
    let (hash, content) = scan(file, b'\n', wanted)?;
    if matches!(&content, Content::Lines(lines) if lines.is_unbroken()) && file.rewind().is_ok() {
        // With no LF in the whole file, its lines end in CR if it has any.
        return scan(file, b'\r', wanted);
    }
    Ok((hash, content))
}

fn scan(file: &File, terminator: u8, wanted: Wanted) -> io::Result<(BlobId, Content)> {
    let mut source = Hashing { file, hasher: BlobHasher::default(), len: 0 };
    let mut head = sniff::head(&mut source)?;
    let content = if image::is_image(&head) {
        (&mut source).take(bingo_sdk::image::MAX_BYTES as u64).read_to_end(&mut head)?;
        Content::Image(head)
    } else if sniff::is_binary_file(&head) {
        Content::Binary
    } else {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build(head.chain(&mut source));
        let text = BufReader::with_capacity(sniff::HEAD, text);
        Content::Lines(Lines::scan(text, terminator, wanted)?)
    };
    Ok((source.hasher.finish(), content))
}

/// Hashes what is read, and fails at the limit even if the file grows meanwhile.
struct Hashing<'a> {
    file: &'a File,
    hasher: BlobHasher,
    len: usize,
}

impl io::Read for Hashing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        self.hasher.update(&buffer[..len]);
        self.len += len;
        if self.len > disk::MAX_BYTES { Err(disk::too_large()) } else { Ok(len) }
    }
}
