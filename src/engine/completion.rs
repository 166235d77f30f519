//! The values that an argument can take, for Tab.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::services::Services;
use super::setup::tool_specs;
use super::state::view::SessionRef;
use crate::command::{Completion, ValueKind};
use crate::os::files;
use crate::os::paths::Paths;
use crate::session::Tools;
use crate::{command, provider, tool};

/// The next key waits for Tab, so after this long it makes do with what it has.
const TIME_TO_LIST: Duration = Duration::from_millis(15);
const TIME_TO_GATHER: Duration = Duration::from_millis(25);
/// More than a menu shows.
const MOST_FOUND: usize = 200;

pub async fn complete(services: &Services, session: &SessionRef, desk: &[SessionRef], line: &str) -> Completion {
    if let Some((start, typed)) = command::open_mention(line) {
        let names = files_for_mention(services, &typed).await;
        return Completion { start, candidates: names.iter().map(|name| command::as_typed(name)).collect() };
    }
    let wants_sessions = Cell::new(false);
    let completion = command::complete(line, |kind, typed| {
        wants_sessions.update(|wants| wants || kind == ValueKind::Session);
        names(services, session, desk, kind, typed).into_iter().collect()
    });
    if !wants_sessions.get() {
        return completion;
    }
    // Only now is the index worth asking.
    let stored = services.stored(false).await.unwrap_or_default();
    command::complete(line, |kind, typed| {
        let mut names = names(services, session, desk, kind, typed);
        names.extend(stored.iter().filter(|stored| !stored.is_child).map(|stored| stored.name.clone()));
        names.into_iter().collect()
    })
}

/// The paths that start with `typed`, or else the files anywhere that have it in their names.
async fn files_for_mention(services: &Services, typed: &str) -> Vec<String> {
    let paths = &services.project.paths;
    let started = Instant::now();
    services.file_names.refresh(&paths.cwd);
    let in_folder = paths_from(typed, paths, Some(started + TIME_TO_LIST));
    if let Some(found) = in_folder.filter(|found| !found.is_empty()) {
        return Vec::from_iter(found);
    }
    while services.file_names.is_gathering() && started.elapsed() < TIME_TO_GATHER {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    services.file_names.find(typed, MOST_FOUND)
}

/// `typed` is the start of the value.
fn names(
    services: &Services,
    session: &SessionRef,
    desk: &[SessionRef],
    kind: ValueKind,
    typed: &str,
) -> BTreeSet<String> {
    let config = &services.config();
    let project = &session.project;
    let settings = session.read(|session| session.top().settings.clone());
    let running = |names: &BTreeSet<String>| -> Vec<_> {
        names.iter().filter_map(|name| project.servers.running(name)).collect()
    };
    match kind {
        ValueKind::Command => config.macros.keys().cloned().collect(),
        ValueKind::SystemPrompt => config.system_prompts.keys().cloned().collect(),
        ValueKind::Agent => config.agents.keys().cloned().collect(),
        ValueKind::Server => config.mcp.keys().cloned().collect(),
        ValueKind::Toolset => tool::toolsets().iter().map(|toolset| toolset.name.into()).collect(),
        ValueKind::Skill => project.instructions().skills.iter().map(|skill| skill.name.clone()).collect(),
        ValueKind::Session => desk.iter().map(|open| open.name().to_string()).collect(),
        ValueKind::Path => paths_from(typed, &project.paths, None).unwrap_or_default(),
        ValueKind::Model if typed.contains(':') => provider::usable_models(config, true).into_iter().collect(),
        ValueKind::Model => {
            let providers = provider::provider_names(config).into_iter().map(|name| format!("{name}:"));
            config.models.keys().cloned().chain(providers).collect()
        }
        ValueKind::Tool => {
            let built_in = tool::toolsets().iter().flat_map(|toolset| &toolset.tools).map(|name| name.to_string());
            let served = tool_specs(&Tools::default(), &running(&settings.tools.servers), config);
            built_in.chain(served.into_iter().map(|spec| spec.name)).collect()
        }
        ValueKind::Prompt => {
            let servers = running(&settings.prompts.servers);
            let served = servers.iter().flat_map(|server| &server.prompts).map(|prompt| prompt.name.clone());
            config.prompts.keys().cloned().chain(served).collect()
        }
        ValueKind::Word
        | ValueKind::Number
        | ValueKind::NumberOrAll
        | ValueKind::Conversation
        | ValueKind::YesNo
        | ValueKind::YesNoOr(_)
        | ValueKind::Choice(_) => BTreeSet::new(),
    }
}

/// `None` if the folder is too large to list by the deadline.
fn paths_from(typed: &str, paths: &Paths, deadline: Option<Instant>) -> Option<BTreeSet<String>> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |index| index + 1));
    let start = start.to_lowercase();
    let mut found = BTreeSet::new();
    for entry in files::entries(&paths.resolve(folder)) {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return None;
        }
        let Ok(name) = entry.file_name().into_string() else { continue };
        if name.to_lowercase().starts_with(&start) && (start.starts_with('.') || !name.starts_with('.')) {
            let is_folder =
                entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir());
            found.insert(format!("{folder}{name}{}", if is_folder { "/" } else { "" }));
        }
    }
    Some(found)
}
