//! `credentials.json` in the data folder, which only the user can read.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{fmt, io};

use bingo_sdk::secrets::{Logins, is_distinctive};
use bingo_sdk::{Code, Error, Result, async_trait};
use serde_json::{Map, Value};

use crate::config::edit;

pub(crate) struct LoginFile {
    pub(crate) folder: PathBuf,
}

impl LoginFile {
    fn path(&self) -> PathBuf {
        self.folder.join("credentials.json")
    }

    fn failed(&self, why: &dyn fmt::Display) -> Error {
        Error::new(Code::Config, format!("cannot use {}: {why}", self.path().display()))
            .hint("mend or delete it, and run `bingo login` again")
    }

    fn read(&self) -> Result<Map<String, Value>> {
        let bytes = match fs::read(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Map::new()),
            read => read.map_err(|error| self.failed(&error))?,
        };
        let text = bingo_sdk::text::decode(&bytes).map_err(|why| self.failed(&why))?;
        // The parser's own words may quote a key.
        serde_json::from_str(&text)
            .map_err(|error| self.failed(&format!("line {} is not as expected", error.line())))
    }
}

#[async_trait]
impl Logins for LoginFile {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.read()?.remove(name))
    }

    fn put(&self, name: &str, login: Option<Value>) -> Result<()> {
        let _lock = edit::lock(&self.folder).map_err(|error| self.failed(&error))?;
        let mut all = self.read()?;
        match login {
            Some(login) => all.insert(name.into(), login),
            None => all.remove(name),
        };
        // The new file takes the old one's permissions, if there is one.
        let _ = fs::set_permissions(self.path(), Permissions::from_mode(0o600));
        edit::replace(&self.folder, &self.path(), &format!("{:#}\n", Value::Object(all)))
            .map_err(|error| self.failed(&error))
    }

    async fn lock(&self) -> Result<Box<dyn Send>> {
        let folder = self.folder.clone();
        let lock = tokio::task::spawn_blocking(move || {
            fs::create_dir_all(&folder)?;
            let file = File::create(folder.join("credentials.lock"))?;
            file.lock().map(|()| file)
        });
        let locked = lock.await.map_err(io::Error::other).flatten();
        Ok(Box::new(locked.map_err(|error| self.failed(&error))?))
    }

    fn secrets(&self) -> Vec<String> {
        let mut found = Vec::new();
        collect(&self.read().unwrap_or_default(), &mut found);
        found
    }
}

fn collect(fields: &Map<String, Value>, found: &mut Vec<String>) {
    for (name, value) in fields {
        let is_secret =
            ["key", "token", "secret"].iter().any(|end| name.to_lowercase().ends_with(end));
        match value {
            Value::String(text) if is_secret && is_distinctive(text) => found.push(text.clone()),
            Value::Object(inner) => collect(inner, found),
            _ => {}
        }
    }
}
