//! The engines behind `digress acp`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::launch::in_this_process;
use crate::config::{Additions, McpConfig};
use crate::engine::{DeskUse, Options};
use crate::os::paths::Paths;
use crate::protocol::{Opening, StoredSession};
use crate::store::Library;
use crate::view::Launch;
use crate::view::acp::{Engines, McpServer};

/// Whoever adds an agent to an editor expects it to work on the project.
const USUAL_TOOLSETS: [&str; 4] = ["read", "edit", "shell", "plan"];

pub struct EnginesForEditor {
    pub paths: Paths,
    pub options: Options,
}

fn as_configured(server: &McpServer) -> (String, McpConfig) {
    let settings = McpConfig {
        command: server.command.clone(),
        args: server.args.clone(),
        env: server.env.iter().map(|pair| (pair.name.clone(), pair.value.clone())).collect(),
        cwd: Some(".".into()),
        url: server.url.clone(),
        headers: server.headers.iter().map(|pair| (pair.name.clone(), pair.value.clone())).collect(),
        auth_env: None,
        autoconnect: true,
        is_literal: true,
    };
    (server.name.clone(), settings)
}

impl Engines for EnginesForEditor {
    fn launch(&self, folder: PathBuf, opening: Opening, servers: &[McpServer]) -> Launch {
        let servers: BTreeMap<_, _> = servers.iter().map(as_configured).collect();
        let additions = Additions { toolsets: USUAL_TOOLSETS.map(Into::into).into(), servers };
        in_this_process(self.paths.in_folder(folder), self.options.clone(), opening, DeskUse::Ignore, additions)
    }

    fn stored(&self, folder: Option<PathBuf>) -> LocalBoxFuture<'_, Result<Vec<StoredSession>>> {
        let all_projects = folder.is_none();
        let folder = folder.map(|folder| folder.canonicalize().unwrap_or(folder));
        let paths = folder.map_or_else(|| self.paths.clone(), |folder| self.paths.in_folder(folder));
        let library = Library::new(&paths, !self.options.no_save);
        Box::pin(async move { tokio::task::spawn_blocking(move || library.sessions(all_projects)).await? })
    }

    fn is_stored(&self, id: &str) -> bool {
        !id.contains('/') && self.paths.journal(id).is_file()
    }
}
