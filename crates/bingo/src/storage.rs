//! The store that the config names: files, or PostgreSQL.

use std::path::PathBuf;
use std::sync::Arc;

use bingo_sdk::{Code, Error, Result, Store};
#[cfg(feature = "postgres")]
use bingo_store::PgStore;
use bingo_store::{CopyTarget, FileStore};

use crate::Options;
use crate::config::{Layers, StoreConfig};
use crate::places::Places;

/// Clones share their connections and leases.
#[derive(Clone)]
pub(crate) enum Storage {
    Files(FileStore),
    #[cfg(feature = "postgres")]
    Postgres(PgStore),
}

impl Storage {
    /// Reads the user's config, and touches no store. A broken config is an error, since it may
    /// be the one that names the store.
    pub(crate) fn of(options: &Options) -> Result<Self> {
        let (config, data) = settings(options)?;
        Self::at(&config.url, &config, data)
    }

    /// The source and the target of a copy. One that is not given is the configured store.
    pub(crate) fn pair(urls: [Option<&str>; 2], options: &Options) -> Result<(Self, Self)> {
        let (config, data) = settings(options)?;
        let [from, to] = urls.map(|url| url.unwrap_or(&config.url).trim());
        if from == to || (is_files(from) && is_files(to)) {
            return Err(Error::new(Code::InvalidInput, "--from and --to are the same store")
                .hint("each is a postgres:// URL or `files`, and defaults to store.url"));
        }
        Ok((Self::at(from, &config, data.clone())?, Self::at(to, &config, data)?))
    }

    fn at(url: &str, config: &StoreConfig, data: PathBuf) -> Result<Self> {
        if is_files(url) {
            return Ok(Self::Files(FileStore::new(data, config.sync)));
        }
        #[cfg(feature = "postgres")]
        return PgStore::new(url, config.lease_s).map(Self::Postgres);
        #[cfg(not(feature = "postgres"))]
        Err(Error::new(
            Code::Config,
            "store.url names a database, and this build has no PostgreSQL",
        )
        .hint("build it with the `postgres` feature of the bingo crate"))
    }

    pub(crate) fn store(&self) -> Arc<dyn Store> {
        match self {
            Self::Files(files) => Arc::new(files.clone()),
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => Arc::new(postgres.clone()),
        }
    }

    pub(crate) fn copy_target(&self) -> Box<dyn CopyTarget> {
        match self {
            Self::Files(files) => Box::new(files.copy_target()),
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => Box::new(postgres.copy_target()),
        }
    }

    /// What must reach no frame.
    pub(crate) fn secrets(&self) -> Vec<String> {
        match self {
            Self::Files(_) => Vec::new(),
            #[cfg(feature = "postgres")]
            Self::Postgres(postgres) => postgres.secrets(),
        }
    }

    /// Gives up every lease, so that no other process has to wait for one to run out.
    pub(crate) async fn close(&self) {
        if let Some(cluster) = self.store().cluster() {
            cluster.leave().await;
        }
    }
}

/// The config's `store` table, and the data folder.
fn settings(options: &Options) -> Result<(StoreConfig, PathBuf)> {
    let places = Places::find(&options.env, &options.cwd)?;
    Ok((Layers::read(options, &places)?.outside_projects()?.store, places.data))
}

fn is_files(url: &str) -> bool {
    url.trim().eq_ignore_ascii_case(StoreConfig::FILES)
}
