//! The token of `serve --listen` and `--connect`. It is never an argument, which `ps` would show.

use std::path::Path;

use bingo_sdk::{Code, Error, Result};
use bingo_surface_rpc::Token;

use crate::Options;
use crate::options::TOKEN_VARIABLE;

pub(super) fn given(file: Option<&Path>, options: &Options) -> Result<Option<Token>> {
    let Some(file) = file else {
        let text = options.env.get(TOKEN_VARIABLE).filter(|text| !text.is_empty());
        return text.map(|text| text.parse()).transpose();
    };
    let bytes = std::fs::read(file).map_err(|error| {
        // The name is left out, as it may be the token itself.
        Error::new(Code::Config, format!("cannot read the --token-file: {error}"))
            .hint("name a file that holds the token")
    })?;
    bingo_sdk::text::decode_lossy(&bytes).parse().map(Some)
}
