//! `bingo models`.

use bingo_providers::{Listed, catalog_from, download};
use bingo_sdk::{Code, Error, Result, View};
use bingo_surface_print::{Format, json_line};
use serde_json::json;

use super::{io_failure, say};
use crate::config::{Layers, edit};
use crate::places::Places;
use crate::{Options, assembly};

pub(super) async fn list(word: Option<&str>, format: Format, options: &Options) -> Result<()> {
    let cwd = &options.cwd;
    let places = Places::find(&options.env, cwd)?;
    let config = Layers::read(options, &places)?.within(&places.project(cwd), cwd)?.config;
    let mut models = assembly::providers(&config, &options.env, &places, cwd)?.list().await;
    models.retain(|it| {
        word.is_none_or(|word| it.model.to_lowercase().contains(&word.to_lowercase()))
    });
    if models.is_empty() {
        let error = Error::new(Code::NotFound, "no such model is within reach");
        return Err(error.hint("run `bingo login`, set a provider's key, or start a local server"));
    }
    if format == Format::Json {
        return models.iter().try_for_each(|Listed { model, window, price }| {
            let price = price.map(|(input, output)| json!({"input": input, "output": output}));
            say(&json_line(&json!({"model": model, "window": window, "price": price})))
        });
    }
    let row = |Listed { model, window, price }| {
        let price = price.map(|(input, output)| format!("{input} / {output}"));
        vec![model, window.map(|it| it.to_string()).unwrap_or_default(), price.unwrap_or_default()]
    };
    let header = ["model", "window", "$ a million, in / out"].map(String::from).into();
    say(View::Table { header, rows: models.into_iter().map(row).collect() }.to_string().trim_end())
}

/// `source` is a URL or a file.
pub(super) async fn refresh(source: &str, options: &Options) -> Result<()> {
    let places = Places::find(&options.env, &options.cwd)?;
    let api = if source.contains("://") {
        download(source).await?
    } else {
        std::fs::read(options.cwd.join(source))
            .map_err(|error| io_failure(&format!("read {source}"), &error))?
    };
    let catalog = catalog_from(&api)?;
    edit::lock(&places.data)
        .and_then(|_lock| edit::replace(&places.data, &places.catalog_file(), &catalog))
        .map_err(|error| io_failure("save the catalogue", &error))?;
    say(&format!(
        "Saved {} models in {}.",
        catalog.lines().count() - 1,
        places.catalog_file().display()
    ))
}
