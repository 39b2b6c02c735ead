//! `bingo web`.

use std::fs;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bingo_sdk::{
    Code, Error, Host, Result, SessionConfig, SessionId, SessionState, Store, TurnId, View,
    async_trait,
};
use bingo_surface_print::Ending;
use bingo_surface_rpc::{Access, Token};
use bingo_surface_web::{Browsers, LINK_MINUTES, Setup};
use bingo_workspace::{Projects, worktree};

use super::serving::{bind, raise_open_file_limit, serve};
use super::{io_failure, say, sessions, signals, warn};
use crate::assembly::{self, Custom};
use crate::config::{Layers, anchor_script};
use crate::join::joining;
use crate::places::{self, Places};
use crate::storage::Storage;
use crate::{Options, permissions};

const USUAL_PORT: &str = "7717";
/// In the page's folder: where it was last served.
const ADDRESS_FILE: &str = "address";

#[derive(clap::Subcommand)]
pub(super) enum Task {
    /// Print a link that signs one more browser in
    Link,
    /// List the browsers that are signed in
    List,
    /// Sign a browser out
    Revoke {
        /// Its id, or `all`
        id: String,
    },
}

fn folder(options: &Options) -> Result<PathBuf> {
    Ok(Places::find(&options.env, &options.cwd)?.data.join("web"))
}

pub(super) fn manage(task: Task, options: &Options) -> Result<()> {
    let folder = folder(options)?;
    let browsers = Browsers::new(&folder);
    match task {
        Task::Link => {
            let base = fs::read_to_string(folder.join(ADDRESS_FILE));
            let base = base.map_err(|_| {
                Error::new(Code::NotFound, "the page has not been served here yet")
                    .hint("run `bingo web`")
            })?;
            show_link(&(base + &browsers.new_link()?))
        }
        Task::List => {
            let all = browsers.list();
            if all.is_empty() {
                warn("no browser is signed in");
            }
            all.iter().try_for_each(|it| say(&format!("{}  {:.0}  {}", it.id, it.since, it.name)))
        }
        Task::Revoke { id } if id.eq_ignore_ascii_case("all") => {
            browsers.list().iter().try_for_each(|it| browsers.revoke(&it.id))
        }
        Task::Revoke { id } => browsers.revoke(&id),
    }
}

pub(super) async fn run(
    address: Option<String>,
    url: Option<String>,
    mut options: Options,
) -> Result<Ending> {
    // As flags they would also change every stored session that the page opens.
    let model = options.session.model.take().map(|model| anchor_script(model, &options.cwd));
    let mode = options.session.mode.take();
    options.session.allow.take_if(|rules| rules.is_empty());
    options.session.deny.take_if(|rules| rules.is_empty());
    if options.session != SessionConfig::default() {
        let error =
            Error::new(Code::Config, "this flag would stay with every session that the page opens");
        return Err(error.hint("put the setting in your config, or give it as --set KEY=VALUE"));
    }
    raise_open_file_limit();
    let listener = match bind(address.as_deref().unwrap_or(USUAL_PORT).trim()).await {
        Err(_) if address.is_none() => bind("0").await?,
        bound => bound?,
    };
    let address = listener.local_addr().map_err(|error| io_failure("listen", &error))?;
    let store = Storage::of(&options)?.store();
    let custom = Custom { store: Some(store.clone()), ..Custom::default() };
    let host = Arc::new(joining(options.clone(), custom, None, |_| {})?);
    let setup = Setup { model, mode, ..setup(host.clone(), store, url.as_deref(), &options)? };
    let signals = signals::listen()?;
    if !address.ip().is_loopback() {
        warn(
            "other machines can reach this address, and nothing is encrypted; \
             use a private network or a TLS proxy",
        );
    }
    // Nobody is told this token, so the page is the only way in.
    let mut access = Access::new(Token::random()?);
    serve_page(setup, &mut access, address, &options)?;
    Ok(serve(host, listener, access, signals).await)
}

pub(super) fn setup(
    host: Arc<dyn Host>,
    store: Arc<dyn Store>,
    url: Option<&str>,
    options: &Options,
) -> Result<Setup> {
    let places = Places::find(&options.env, &options.cwd)?;
    let projects = Arc::new(assembly::projects(options, &places)?);
    Ok(Setup {
        host,
        projects: Arc::new(LocalProjects {
            options: options.clone(),
            places,
            projects,
            store: store.clone(),
        }),
        store,
        browsers: Browsers::new(&folder(options)?),
        public_url: url.map(bingo_surface_web::public_url).transpose()?,
        folder: options.cwd.clone(),
        model: None,
        mode: None,
    })
}

/// Adds the page to a server, and prints its first link.
pub(super) fn serve_page(
    setup: Setup,
    access: &mut Access,
    address: SocketAddr,
    options: &Options,
) -> Result<()> {
    let base = match &setup.public_url {
        Some(url) => url.origin().ascii_serialization(),
        None if address.ip().is_unspecified() => format!("http://localhost:{}", address.port()),
        None => format!("http://{address}"),
    };
    let link = base.clone() + &setup.browsers.new_link()?;
    fs::write(folder(options)?.join(ADDRESS_FILE), base)
        .map_err(|error| io_failure("note the page's address", &error))?;
    access.serve_page(bingo_surface_web::router(setup), bingo_surface_web::SOCKET_PATH);
    show_link(&link)
}

fn show_link(link: &str) -> Result<()> {
    let code = bingo_surface_web::qr_as_text(link, io::stdout().is_terminal());
    say(&format!(
        "{link}\n\n{code}\nThe link signs one browser in, within {LINK_MINUTES} minutes. \
         `bingo web link` prints another."
    ))
}

struct LocalProjects {
    options: Options,
    places: Places,
    projects: Arc<Projects>,
    store: Arc<dyn Store>,
}

#[async_trait]
impl bingo_surface_web::Projects for LocalProjects {
    fn branch(&self, folder: &Path) -> Option<String> {
        bingo_tools::git_branch(folder)
    }

    async fn folder(&self, typed: &str, worktree: Option<&str>) -> Result<PathBuf> {
        let typed = match (Path::new(typed).strip_prefix("~"), &self.places.home) {
            (Ok(inside), Some(home)) => home.join(inside),
            _ => typed.into(),
        };
        let folder = places::folder(&self.options.cwd, &typed)?;
        let Some(name) = worktree.map(String::from) else { return Ok(folder) };
        let projects = self.projects.clone();
        let opened =
            tokio::task::spawn_blocking(move || worktree::open(&projects, &folder, &name)).await;
        opened.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    }

    async fn changes(&self, session: &SessionState, turn: Option<TurnId>) -> Result<View> {
        let cwd = &session.summary.cwd;
        let loaded =
            Layers::read(&self.options, &self.places)?.within(&self.places.project(cwd), cwd)?;
        let withheld = permissions::withheld(
            &assembly::policy(&loaded.config.permissions, &self.places),
            cwd,
            &session.config,
        );
        let frames = self.store.read(session.summary.id, 0);
        bingo_workspace::review(
            &self.projects,
            cwd,
            frames,
            turn,
            Box::new(move |path| withheld(path).is_some()),
        )
        .await
    }

    async fn search(&self, session: SessionId, words: &str) -> Option<String> {
        sessions::first_match(&*self.store, session, words).await
    }
}
