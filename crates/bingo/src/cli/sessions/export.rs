//! `bingo sessions export`.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use bingo_sdk::{Error, Result, SessionId, Store};
use bingo_surface_print::{Document, Export};

use super::grammar::ExportFormat;
use crate::cli::io_failure;

pub(super) async fn run(
    store: &dyn Store,
    session: SessionId,
    format: Option<ExportFormat>,
    output: Option<&Path>,
) -> Result<()> {
    let extension = output.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    let document = match format {
        Some(ExportFormat::Html) => Document::Html,
        None if extension == "html" || extension == "htm" => Document::Html,
        _ => Document::Markdown,
    };
    let export = Export::of(store, session).await?;

    let path = output.filter(|&path| path != "-");
    let target: Box<dyn Write + Send> = match path {
        Some(path) => Box::new(File::create(path).map_err(|error| failure(Some(path), &error))?),
        None => Box::new(io::stdout()),
    };
    let mut target = BufWriter::new(target);
    let checked = |written: io::Result<()>| match written {
        // A reader that has left, as `head` does, is no error.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(failure(path, &error)),
        _ => Ok(()),
    };
    export.write(document, |piece| checked(target.write_all(piece.as_bytes()))).await?;
    checked(target.flush())
}

fn failure(path: Option<&Path>, error: &io::Error) -> Error {
    match path {
        Some(path) => {
            io_failure(&format!("write {}", path.display()), error).hint("choose another --output")
        }
        None => io_failure("write to stdout", error),
    }
}
