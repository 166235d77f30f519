//! `/session save` and `/session load`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::library::Report;
use super::run::CommandRun;
use crate::protocol::{Output, Progress};
use crate::provider::{LOCAL, Model};
use crate::session::{Change, Extent, Labels, ModelName, Settings};
use crate::store::Library;
use crate::store::import;
use crate::store::import::whole_file::{Import, Tally};
use crate::store::saved::Save;
use crate::tool;

/// The names in a file that mean nothing here.
#[derive(Default)]
struct Unknown {
    models: Vec<ModelName>,
    toolsets: BTreeSet<String>,
    servers: BTreeSet<String>,
    agents: BTreeSet<String>,
}

impl CommandRun {
    pub(super) async fn save(&self, typed: &str, extent: Extent, force: bool) -> Result<()> {
        let paths = self.session().project.paths.clone();
        let path = paths.resolve(typed);
        let save = self.read(|session| Save::of(session, extent));
        let saved = Output::Saved {
            messages: save.snapshot.messages().len(),
            frames: save.snapshot.frames.len(),
            digressions: save.snapshot.digression_count(),
            path: path.display().to_string(),
        };
        tokio::task::spawn_blocking(move || save.write(&path, force, &paths)).await??;
        self.print(saved);
        Ok(())
    }

    pub(super) async fn load(&self, typed: &str, tail: usize, options: import::Options) -> Result<()> {
        let session = self.session();
        session.ensure_top_is_idle()?;
        let path = session.project.paths.resolve(typed);
        let mut file = tokio::task::spawn_blocking(move || import::read(&path, options)).await??;
        let present = self.settings();
        let mut unknown = Unknown::default();
        for settings in file.snapshot.settings_mut() {
            if file.is_own {
                self.drop_unknown_names(settings, &present.model, &mut unknown);
            } else {
                settings.continue_as(&present);
            }
        }
        let mut changes = self.read(|session| session.graft(&file.snapshot));
        let has_chosen_title = self.read(|session| session.undo.iter().any(|step| step.label == "/title"));
        if file.title.is_some() && !has_chosen_title && self.read(|session| session.top().depth) == 1 {
            let labels = self.read(|session| (*session.undoable.labels).clone());
            changes.push(Change::Labels(Labels { title: file.title, ..labels }));
        }
        self.change("/session load", changes)?;

        let loaded = self.settings();
        let all = file.snapshot.messages().len();
        let in_view = if file.is_own { all } else { file.snapshot.messages_in_view().count() };
        self.print(Output::Loaded {
            messages: in_view,
            frames: file.snapshot.frames.len(),
            digressions: file.snapshot.digression_count(),
            format: file.format.into(),
            settings: (*loaded).clone(),
        });
        if in_view < all {
            self.print(Output::OnOtherBranches(all - in_view));
        }
        if !file.left_out.is_empty() {
            self.print(Output::LeftOut(file.left_out));
        }
        if file.conversations > 1 {
            self.print(Output::OneOfConversations { number: file.number, total: file.conversations });
        }
        self.print_unknown(unknown);
        self.tell_each(session.tail(tail));
        self.deliver().await?;
        self.connect_servers(&loaded.tools.servers).await;
        self.warn_of_obstacles();
        Ok(())
    }

    pub(super) async fn import_all(&self, typed: &str, salvage: bool) -> Result<()> {
        let paths = self.core.project.paths.clone();
        let path = self.session().project.paths.resolve(typed);
        let import = Import { paths, settings: (*self.settings()).clone(), salvage };
        let work = move |library: &Library, report: Report| {
            library.ensure_writable()?;
            import.run(&path, report)
        };
        let Tally { format, added, known, left_out } =
            self.with_progress(|percent| Progress::Importing { percent }, work).await?;
        self.print(Output::Imported { added, known, format: format.into() });
        if !left_out.is_empty() {
            self.print(Output::LeftOut(left_out));
        }
        Ok(())
    }

    fn drop_unknown_names(&self, settings: &mut Settings, present: &ModelName, unknown: &mut Unknown) {
        let config = &self.core.config();
        if settings.model.id != present.id && !self.is_usable(&settings.model) {
            unknown.models.push(std::mem::replace(&mut settings.model, present.clone()));
        }
        let meaning_of_alias = settings.model.alias.as_ref().and_then(|alias| config.models.get(alias)?.id.as_ref());
        if meaning_of_alias != Some(&settings.model.id) {
            settings.model.alias = None;
        }
        unknown.agents.extend(settings.agent.take_if(|name| !config.agents.contains_key(name)));
        let is_toolset = |name: &String| tool::toolsets().iter().any(|toolset| toolset.name == name);
        unknown
            .toolsets
            .extend(settings.tools.toolsets.extract_if(.., |name, _| !is_toolset(name)).map(|(name, _)| name));
        for servers in [&mut settings.tools.servers, &mut settings.prompts.servers] {
            unknown.servers.extend(servers.extract_if(.., |name| !config.mcp.contains_key(name)));
        }
    }

    fn is_usable(&self, name: &ModelName) -> bool {
        let Ok(model) = Model::new(name, &self.core.config()) else { return false };
        let needs_download = model.endpoint.name == LOCAL && !self.core.models.has_local(&model.name.id);
        model.endpoint.check().is_ok() && !needs_download
    }

    fn print_unknown(&self, mut unknown: Unknown) {
        unknown.models.dedup();
        let models = unknown.models.into_iter().map(Output::UnusableModel);
        let toolsets = unknown.toolsets.into_iter().map(Output::UnknownToolset);
        let servers = unknown.servers.into_iter().map(Output::UnknownServer);
        let agents = unknown.agents.into_iter().map(Output::UnknownAgent);
        for output in models.chain(toolsets).chain(servers).chain(agents) {
            self.print(output);
        }
    }
}
