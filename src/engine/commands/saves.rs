//! `/session save` and `/session load`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::library::Report;
use super::run::Run;
use super::{library, prompts};
use crate::engine::state::engine_state::State;
use crate::format::words;
use crate::protocol::{Output, Progress};
use crate::provider::{LOCAL, Model};
use crate::render;
use crate::session::{Change, Extent, Labels, ModelName, Settings, Snapshot};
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
    let saved = format!("Saved {} to {}.", contents(&save.snapshot, save.snapshot.messages().len()), path.display());
    run.wait(tokio::task::spawn_blocking(move || save.write(&path, force, &paths))).await???;
    run.print(Output::AboutFile(saved));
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
    let system =
        loaded.system.as_ref().map_or("none".into(), |text| render::reports::quote(text.trim_end_matches('.')));
    let Settings { model, tools, .. } = &*loaded;
    let contents = contents(&file.snapshot, in_view);
    run.print(format!("Loaded {contents} ({}). Model: {model}. System prompt: {system}. Tools: {tools}.", file.format));
    if in_view < all {
        run.print(format!("/tree has {} on other branches.", words::count(all - in_view, "more message")));
    }
    print_left_out(run, &file.left_out);
    if file.conversations > 1 {
        let (number, total) = (file.number, file.conversations);
        run.print(format!("This is conversation {number} of {total}; conversation=N loads another."));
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
    let conversations = |count| words::count(count, "conversation");
    if added == 0 && known > 0 {
        run.print(format!("Nothing is new: the library has {} of this file already.", conversations(known)));
    } else {
        let known = if known == 0 { String::new() } else { format!(", which had {known} more already") };
        run.print(format!("Added {} ({format}) to the library{known}. /resume lists them.", conversations(added)));
    }
    print_left_out(run, &left_out);
    Ok(())
}

fn contents(snapshot: &Snapshot, messages: usize) -> String {
    let besides = match snapshot.digression_count() {
        0 => String::new(),
        digressions => format!(" and {}", words::count(digressions, "digression")),
    };
    format!("{} in {}{besides}", words::count(messages, "message"), words::count(snapshot.frames.len(), "frame"))
}

fn print_left_out(run: &Run, kinds: &BTreeMap<String, usize>) {
    if !kinds.is_empty() {
        run.print(format!("Left out: {}.", words::counts(kinds)));
    }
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
    for model in unknown.models {
        run.print(format!("The file's model, {model}, is not usable here."));
    }
    for name in unknown.toolsets {
        run.print(format!("The file names the toolset {name}, which is unknown here."));
    }
    for name in unknown.servers {
        run.print(format!("The file names the MCP server {name}, which is unknown here."));
    }
    for name in unknown.agents {
        run.print(format!("The file names the agent {name}, which is unknown here, so its rules do not apply."));
    }
}
