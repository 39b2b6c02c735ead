use std::env;
use std::process::ExitCode;

fn main() -> ExitCode {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    bingo::cli::main(env::args_os().collect(), env::vars_os().filter_map(text).collect())
}
