//! The models `script/FILE`.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{Code, Error, ModelInfo, ModelStream, Provider, Request, Result, limits};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{ID, Script};

/// Reads each file once, so that it keeps its place for as long as its session is open.
pub(crate) struct ScriptFiles {
    cwd: PathBuf,
    scripts: Mutex<HashMap<PathBuf, Arc<Script>>>,
}

impl ScriptFiles {
    pub(crate) fn new(cwd: &Path) -> Self {
        Self { cwd: cwd.into(), scripts: Mutex::default() }
    }

    fn get(&self, name: &str) -> Result<Arc<Script>> {
        let path = self.cwd.join(name);
        let mut scripts = self.scripts.lock();
        if let Some(script) = scripts.get(&path) {
            return Ok(script.clone());
        }
        let script = read(&path).map(Arc::new).map_err(|mut error| {
            error.code = Code::Config;
            error.message = format!("cannot use the script {}: {}", path.display(), error.message);
            error
        })?;
        scripts.insert(path, script.clone());
        Ok(script)
    }
}

fn read(path: &Path) -> Result<Script> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limits::MESSAGE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            Error::new(Code::Config, error.to_string())
                .hint("write script/FILE, or script//FILE for an absolute path")
        })?;
    if bytes.len() > limits::MESSAGE {
        let message = format!("it is past the limit of {} MiB", limits::MESSAGE >> 20);
        return Err(Error::new(Code::Limit, message).hint("shorten it"));
    }
    let json = bingo_sdk::text::decode(&bytes);
    json.map_err(|why| Error::new(Code::Config, why.to_string()).hint("save it as UTF-8"))?.parse()
}

impl Provider for ScriptFiles {
    fn id(&self) -> &str {
        ID
    }

    fn model(&self, name: &str) -> Result<ModelInfo> {
        self.get(name)?.model(name)
    }

    fn stream(&self, request: Request) -> ModelStream {
        match self.get(&request.model) {
            Ok(script) => script.stream(request),
            Err(error) => stream::iter([Err(error.into())]).boxed(),
        }
    }
}
