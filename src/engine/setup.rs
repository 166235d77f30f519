//! What a request is made under: the model, the system prompt and the tools.

use std::collections::BTreeSet;
use std::rc::Rc;

use futures_util::future::join_all;

use super::services::Services;
use super::state::view::SessionRef;
use crate::config::Config;
use crate::os::files;
use crate::protocol::{ContextUse, Notice};
use crate::provider::{LOCAL, Model};
use crate::session::{Frame, Session, Settings, Setup, ToolSpec, Tools};
use crate::tool;
use crate::tool::mcp::McpServer;

pub fn tool_specs(tools: &Tools, servers: &[Rc<McpServer>], config: &Config) -> Vec<ToolSpec> {
    let mut specs = tool::specs(tools);
    tool::offer_agents(&mut specs, config);
    specs.extend(servers.iter().flat_map(|server| &server.tools).map(|tool| tool.spec.clone()));
    if !specs.is_empty() {
        specs.push(tool::recall_spec());
    }
    specs
}

/// The opening message names the conversation, so a fork shares its parent's cache.
fn cache_key(session: &Session) -> String {
    let opening = session.tree.nodes().first().and_then(|node| node.message.texts().next());
    files::digest([opening.map_or("", |text| text.escaped())])
}

/// With the tools of those servers that are running, so that it starts none.
pub fn as_it_stands(session: &SessionRef, settings: &Settings, model: &Model) -> Setup {
    let servers =
        Vec::from_iter(settings.tools.servers.iter().filter_map(|name| session.project.servers.running(name)));
    with_servers(session, settings, model, &servers)
}

pub fn with_servers(session: &SessionRef, settings: &Settings, model: &Model, servers: &[Rc<McpServer>]) -> Setup {
    let project = &session.project;
    let mut setup = model.setup(settings.think, &session.read(cache_key));
    if model.endpoint.name != LOCAL {
        setup.tools = tool_specs(&settings.tools, servers, &project.config.get());
    }
    let mut texts = Vec::from_iter(settings.system.as_deref().map(String::from));
    texts.push(project.instructions().text.clone());
    if !setup.tools.is_empty() {
        texts.extend(servers.iter().filter_map(|server| server.instructions()));
        let surroundings = session.read(|session| {
            project.surroundings(session.header.worktree.as_deref(), session.start_of_work(files::now()))
        });
        let mut lines = vec![surroundings.text.clone()];
        if settings.tools.toolsets.contains_key("shell") {
            lines.push(tool::sandbox::describe_for_model(&project.isolation(), &project.config.get().sandbox));
        }
        texts.push(lines.join("\n"));
    }
    texts.retain(|text| !text.trim().is_empty());
    setup.system = (!texts.is_empty()).then(|| texts.join("\n\n"));
    setup
}

/// Starts MCP servers where need be. One that is dead is reported and left out.
pub async fn connect_servers(
    services: &Services,
    names: &BTreeSet<String>,
    report: impl Fn(Notice),
) -> Vec<Rc<McpServer>> {
    let mut servers = Vec::new();
    for started in join_all(names.iter().map(|name| services.project.servers.connect(name))).await {
        match started {
            Ok(server) => servers.push(server),
            Err(error) => report(format!("{}. Going on without it.", services.describe(&error)).into()),
        }
    }
    servers
}

/// `None` if the model's provider is unknown.
pub fn context_on_top(services: &Services, session: &SessionRef) -> Option<ContextUse> {
    let top = session.read(|session| session.top().clone());
    let model = Model::new(&top.settings.model, &services.config()).ok()?;
    Some(context_use(services, session, &top, &as_it_stands(session, &top.settings, &model), &model))
}

pub fn context_use(
    services: &Services,
    session: &SessionRef,
    frame: &Frame,
    setup: &Setup,
    model: &Model,
) -> ContextUse {
    let gauge = session.read(|session| session.gauge(frame.head, frame.trim, &model.name.id, setup.overhead()));
    ContextUse { gauge, window: services.models.window(model) }
}

/// What will stand in the way of the top frame's next turn.
pub fn obstacles_to_next_turn(services: &Services, session: &SessionRef) -> Vec<Notice> {
    let settings = session.settings();
    let Ok(model) = Model::new(&settings.model, &services.config()) else { return Vec::new() };
    let errors = [model.endpoint.check().err(), session.project.rules(settings.agent.as_deref().as_slice()).err()];
    let mut notices = Vec::from_iter(errors.iter().flatten().map(|error| Notice::Problem(services.describe(error))));
    if let Some(ContextUse { gauge, window: Some(window) }) = context_on_top(services, session)
        && gauge.next > window
    {
        notices.push(Notice::Text(format!(
            "The history (about {} tokens) is over this model's context window of {window}; the next turn will \
             compact it.",
            gauge.next
        )));
    }
    if model.endpoint.name == LOCAL && settings.tools != Tools::default() {
        notices.push("The in-process model cannot call tools; /model chooses one that can.".into());
    }
    notices
}
