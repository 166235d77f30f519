//! Where a view's engine is: in this process, in a desk's, or on another machine.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;

use crate::command::input_history::Typed;
use crate::config::{Additions, Config};
use crate::desk::host::{Host, RelayAnswer, RelayTask};
use crate::desk::link::Link;
use crate::desk::port::{self, OtherMachine, Route};
use crate::desk::{address, local};
use crate::engine::{self, DeskUse, Options, Services};
use crate::os::paths::{self, Paths};
use crate::protocol::{JoinOptions, Opening};
use crate::view::{Connect, Launch};

/// For `--host` without `--desk`.
const USUAL_DESK: &str = "main";

/// What the command line says of that.
#[derive(Clone)]
pub struct Whereabouts {
    pub paths: Paths,
    pub options: Options,
    pub desk: Option<String>,
    pub host: Option<String>,
}

/// With this machine's config.
pub fn find_host(name: &str, paths: &Paths) -> Result<(Host, Config)> {
    let config = Config::read(&paths.config_file())?;
    let settings = config.hosts.get(name).cloned().unwrap_or_default();
    let ssh = settings.ssh.unwrap_or_else(|| ["ssh", "-T", "--", name].map(Into::into).into());
    Ok((Host { name: name.into(), ssh, folder: settings.folder }, config))
}

pub fn in_this_process(
    paths: Paths,
    options: Options,
    opening: Opening,
    desk_use: DeskUse,
    additions: Additions,
) -> Launch {
    let engines_paths = paths.clone();
    with_services(paths, opening, move || Services::new(engines_paths, options, desk_use, additions))
}

fn with_services(paths: Paths, opening: Opening, services: impl FnOnce() -> Result<Rc<Services>> + 'static) -> Launch {
    let connect = async move |abilities| {
        let services = services()?;
        match engine::open(services.clone(), opening, abilities) {
            Ok((port, desk)) => Ok((Box::new(port) as Box<dyn crate::protocol::Port>, desk)),
            Err(error) => Err(services.naming_holder(error).await),
        }
    };
    Launch::new(paths, Box::new(|abilities| connect(abilities).boxed_local()))
}

fn over(link: Link, route: Route) -> Connect {
    Box::new(|abilities| port::join(link, route, abilities).boxed_local())
}

impl Whereabouts {
    /// It comes before a view takes the terminal, on which ssh may have to ask for a password.
    /// `files` are paths from the command line, which are made to mean the same to the engine.
    pub async fn launch(&self, opening: Opening, desk_use: DeskUse, files: &mut [String]) -> Result<Launch> {
        let Self { paths, options, desk, host } = self.clone();
        let Some(desk) = desk.or_else(|| host.is_some().then(|| USUAL_DESK.into())) else {
            return Ok(in_this_process(paths, options, opening, desk_use, Additions::default()));
        };
        address::check_name(&desk)?;
        let options = JoinOptions { opening, model: options.model, allow: options.allow, returns_to: None };
        match host {
            Some(host) => on_host(paths, &host, desk, options).await,
            None => on_this_machine(paths, desk, options, files).await,
        }
    }

    /// For one turn, with an engine that starts to connect now. No session opens yet, since an earlier `digress` in the
    /// pipeline may hold it. So this is `None` where only the session can say which model is meant, and on a desk.
    pub fn launch_connecting(&self, opening: &Opening) -> Option<Launch> {
        let is_model_known = matches!(opening, Opening::Fresh) || self.options.model.is_some();
        if !is_model_known || self.desk.is_some() || self.host.is_some() {
            return None;
        }
        let services = Services::new(self.paths.clone(), self.options.clone(), DeskUse::Ignore, Additions::default());
        if let Ok(services) = &services {
            services.connect_ahead(services.default_model());
        }
        Some(with_services(self.paths.clone(), opening.clone(), || services))
    }

    /// A new process, since a line editor cannot be started twice. It returns only if that fails.
    pub fn go_to_desk(&self, desk: &str, session: &str) -> Result<u8> {
        let mut command = std::process::Command::new(paths::own_program());
        command.args([format!("--desk={desk}"), format!("--session={session}")]);
        command.args(self.host.iter().map(|host| format!("--host={host}")));
        Err(command.exec()).with_context(|| format!("cannot start digress again for desk {desk}"))
    }
}

async fn on_this_machine(paths: Paths, desk: String, options: JoinOptions, files: &mut [String]) -> Result<Launch> {
    let (link, status) = local::reach(&paths, &desk, &options).await?;
    if Path::new(&status.folder) != paths.cwd {
        for file in files.iter_mut().filter(|file| !file.contains("://")) {
            *file = paths::resolve(&paths.cwd, file).to_string_lossy().into();
        }
    }
    let known = (paths.clone(), desk.clone(), options.clone());
    let connect_again = Box::new(move || {
        let (paths, desk, options) = known.clone();
        async move { Ok(local::reach(&paths, &desk, &options).await?.0) }.boxed_local()
    });
    Ok(Launch::new(paths, over(link, Route { desk, options, host: None, connect_again })))
}

async fn on_host(paths: Paths, name: &str, desk: String, options: JoinOptions) -> Result<Launch> {
    let (host, config) = find_host(name, &paths)?;
    let (link, recall) = join_through(&host, &desk, &options, true).await?;
    let known = (host, desk.clone(), options.clone());
    let connect_again = Box::new(move || {
        let (host, desk, options) = known.clone();
        async move { Ok(join_through(&host, &desk, &options, false).await?.0) }.boxed_local()
    });
    let machine = OtherMachine { name: name.into(), keys: config.key_bindings()?, display: config.display };
    let connect = over(link, Route { desk, options, host: Some(machine), connect_again });
    Ok(Launch { recall: Some(recall), ..Launch::new(paths, connect) })
}

async fn join_through(host: &Host, desk: &str, options: &JoinOptions, is_first: bool) -> Result<(Link, Vec<Typed>)> {
    let task = RelayTask::Join { desk: desk.into(), options: options.clone(), wants_recall: is_first };
    match host.ask(task, is_first).await? {
        (link, RelayAnswer::Joined { recall }) => Ok((link, recall)),
        _ => bail!("{} gave an answer of the wrong kind", host.name),
    }
}
