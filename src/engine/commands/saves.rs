//! `/session save` and `/session load`.

use std::collections::BTreeSet;

use anyhow::Result;

use super::library::Report;
use super::run::Run;
use super::{library, prompts};
use crate::engine::state::engine_state::State;
use crate::protocol::{Output, Progress};
use crate::provider::{LOCAL, Model};
use crate::session::{Change, Extent, Labels, ModelName, Settings};
use crate::store::import::whole_file::{Import, Tally};
use crate::store::saved::Save;
use crate::store::{Library, import};
use crate::tool;

/// The names in a file that mean nothing here.
#[derive(Default)]
struct Unknown {
    models: Vec<ModelName>,
    toolsets: BTreeSet<String>,
    servers: BTreeSet<String>,
    agents: BTreeSet<String>,
}

pub async fn save(run: &Run, typed: &str, extent: Extent, force: bool) -> Result<()> {
    let paths = run.session().project.paths.clone();
    let path = paths.resolve(typed);
    let save = run.read(|session| Save::of(session, extent));
    let saved = Output::Saved {
        messages: save.snapshot.messages().len(),
        frames: save.snapshot.frames.len(),
        digressions: save.snapshot.digression_count(),
        path: path.display().to_string(),
    };
    run.wait(tokio::task::spawn_blocking(move || save.write(&path, force, &paths))).await???;
    run.print(saved);
    Ok(())
}

pub async fn load(run: &Run, typed: &str, tail: usize, options: import::Options) -> Result<()> {
    let session = run.session();
    run.with(|state, run| state[&run.session()].ensure_top_is_idle()).await?;
    let path = session.project.paths.resolve(typed);
    let read = run.wait(tokio::task::spawn_blocking(move || import::read(&path, options))).await???;
    run.with(move |state, run| graft(state, run, read)).await?;
    run.tell_each(session.tail(tail));
    run.deliver().await?;
    prompts::connect_servers(run, &run.settings().tools.servers).await?;
    run.warn_of_obstacles();
    Ok(())
}

fn graft(state: &mut State, run: &Run, mut file: import::Imported) -> Result<()> {
    let present = run.settings();
    let mut unknown = Unknown::default();
    for settings in file.snapshot.settings_mut() {
        if file.is_own {
            drop_unknown_names(run, settings, &present.model, &mut unknown);
        } else {
            settings.continue_as(&present);
        }
    }
    let mut changes = run.read(|session| session.graft(&file.snapshot));
    let has_chosen_title = run.read(|session| session.undo.iter().any(|step| step.label == "/title"));
    if file.title.is_some() && !has_chosen_title && run.read(|session| session.top().depth) == 1 {
        let labels = run.read(|session| (*session.undoable.labels).clone());
        changes.push(Change::Labels(Labels { title: file.title, ..labels }));
    }
    run.change(state, "/session load", changes)?;

    let loaded = run.settings();
    let all = file.snapshot.messages().len();
    let in_view = if file.is_own { all } else { file.snapshot.messages_in_view().count() };
    run.print(Output::Loaded {
        messages: in_view,
        frames: file.snapshot.frames.len(),
        digressions: file.snapshot.digression_count(),
        format: file.format.into(),
        settings: (*loaded).clone(),
    });
    if in_view < all {
        run.print(Output::OnOtherBranches(all - in_view));
    }
    if !file.left_out.is_empty() {
        run.print(Output::LeftOut(file.left_out));
    }
    if file.conversations > 1 {
        run.print(Output::OneOfConversations { number: file.number, total: file.conversations });
    }
    print_unknown(run, unknown);
    Ok(())
}

pub async fn import_all(run: &Run, typed: &str, salvage: bool) -> Result<()> {
    let paths = run.services.project.paths.clone();
    let path = run.session().project.paths.resolve(typed);
    let import = Import { paths, settings: (*run.settings()).clone(), salvage };
    let work = move |library: &Library, report: Report| {
        library.ensure_writable()?;
        import.run(&path, report)
    };
    let Tally { format, added, known, left_out } =
        library::with_progress(run, |percent| Progress::Importing { percent }, work).await?;
    run.print(Output::Imported { added, known, format: format.into() });
    if !left_out.is_empty() {
        run.print(Output::LeftOut(left_out));
    }
    Ok(())
}

fn drop_unknown_names(run: &Run, settings: &mut Settings, present: &ModelName, unknown: &mut Unknown) {
    let config = &run.services.config();
    if settings.model.id != present.id && !is_usable(run, &settings.model) {
        unknown.models.push(std::mem::replace(&mut settings.model, present.clone()));
    }
    let meaning_of_alias = settings.model.alias.as_ref().and_then(|alias| config.models.get(alias)?.id.as_ref());
    if meaning_of_alias != Some(&settings.model.id) {
        settings.model.alias = None;
    }
    unknown.agents.extend(settings.agent.take_if(|name| !config.agents.contains_key(name)));
    let is_toolset = |name: &String| tool::toolsets().iter().any(|toolset| toolset.name == name);
    unknown.toolsets.extend(settings.tools.toolsets.extract_if(.., |name, _| !is_toolset(name)).map(|(name, _)| name));
    for servers in [&mut settings.tools.servers, &mut settings.prompts.servers] {
        unknown.servers.extend(servers.extract_if(.., |name| !config.mcp.contains_key(name)));
    }
}

fn is_usable(run: &Run, name: &ModelName) -> bool {
    let Ok(model) = Model::new(name, &run.services.config()) else { return false };
    let needs_download = model.endpoint.name == LOCAL && !run.services.models.has_local(&model.name.id);
    model.endpoint.check().is_ok() && !needs_download
}

fn print_unknown(run: &Run, mut unknown: Unknown) {
    unknown.models.dedup();
    let models = unknown.models.into_iter().map(Output::UnusableModel);
    let toolsets = unknown.toolsets.into_iter().map(Output::UnknownToolset);
    let servers = unknown.servers.into_iter().map(Output::UnknownServer);
    let agents = unknown.agents.into_iter().map(Output::UnknownAgent);
    for output in models.chain(toolsets).chain(servers).chain(agents) {
        run.print(output);
    }
}
