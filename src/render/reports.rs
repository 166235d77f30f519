//! The tables that commands give.

use std::collections::BTreeMap;

use super::status;
use crate::format::words::{self, columns, count};
use crate::preferences::permission_mode::PermissionMode;
use crate::protocol::{
    Activity, AgentSummary, ContextUse, FrameSummary, Permissions, PromptSummary, QueueItem, QueueState, ServerOffer,
    ServerSummary, SessionState, SpaceSource, ToolsetSummary,
};
use crate::session::{Settings, Tools, Totals, one_line};

// So that a row mostly fits a line.
const LONGEST_QUOTE: usize = 60;
const LONGEST_DESCRIPTION: usize = 70;
const LONGEST_SYSTEM_PROMPT: usize = 24;
const LONGEST_LATEST_PROMPT: usize = 40;
const LONGEST_QUEUED: usize = 200;

fn marked(is_on: bool, name: impl std::fmt::Display) -> String {
    format!("{} {name}", if is_on { '*' } else { ' ' })
}

/// The start of a prompt or of a queued message, for a sentence.
pub fn quote(text: &str) -> String {
    one_line(text, LONGEST_QUOTE)
}

pub fn described<'a>(items: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    columns(items.into_iter().map(|(name, text)| [name.clone(), one_line(text, LONGEST_DESCRIPTION)]))
}

pub fn usage(by_model: &BTreeMap<String, Totals>, total: &Totals, context: Option<ContextUse>) -> String {
    let heading = ["model", "requests", "input", "cached", "output", "estimated cost", "cache saved"];
    let mut rows = vec![heading.map(String::from)];
    rows.extend(by_model.iter().map(|(model, totals)| usage_row(model, totals)));
    if by_model.len() != 1 {
        rows.push(usage_row("total", total));
    }
    let mut text = columns(rows);
    if total.unreported > 0 {
        text += &format!("\nThe server reported no tokens for {}.", count(total.unreported as usize, "request"));
    }
    if total.estimated > 0 {
        text += &format!("\n~ marks an estimate: {} ended early.", count(total.estimated as usize, "request"));
    }
    format!("{text}\n{}", status::context(context))
}

fn usage_row(name: &str, totals: &Totals) -> [String; 7] {
    let has_no_price = totals.requests > 0 && totals.unpriced == totals.requests;
    [
        name.into(),
        totals.requests.to_string(),
        totals.usage.input.to_string(),
        totals.usage.cached.to_string(),
        format!("{}{}", words::estimate_mark(totals), totals.usage.output),
        words::cost(totals),
        if has_no_price { "unknown".into() } else { words::dollars(totals.cost.saved) },
    ]
}

pub fn open_sessions(sessions: &[SessionState]) -> String {
    columns(sessions.iter().map(|session| {
        let position = &session.position;
        let queued = if session.queued == 0 { String::new() } else { format!(", {} queued", session.queued) };
        let viewed = match session.other_viewers {
            0 => String::new(),
            viewers => format!(", viewed in {}", count(viewers, "other terminal")),
        };
        [
            marked(session.is_current, &position.name),
            position.model.to_string(),
            format!("depth {}", position.depth),
            count(position.exchanges, "exchange"),
            format!("{}{queued}{viewed}", status::activity(session.activity)),
        ]
    }))
}

pub fn stack(frames: &[FrameSummary]) -> String {
    columns(frames.iter().map(|frame| {
        let settings = &frame.settings;
        let system = settings.system.as_ref().map(|text| format!("system: {}", one_line(text, LONGEST_SYSTEM_PROMPT)));
        let has_tools = settings.tools != Tools::default();
        [
            marked(frame.depth as usize == frames.len(), frame.depth),
            settings.model.to_string(),
            count(frame.exchanges, "exchange"),
            system.unwrap_or_default(),
            if has_tools { format!("tools: {}", settings.tools) } else { String::new() },
            one_line(&frame.latest_prompt, LONGEST_LATEST_PROMPT),
            if frame.activity == Activity::Idle {
                String::new()
            } else {
                status::activity_out_of_view(frame.activity).into()
            },
        ]
    }))
}

pub fn queue(items: &[QueueItem]) -> String {
    columns(items.iter().enumerate().map(|(index, item)| {
        let state = match item.state {
            QueueState::Due => "",
            QueueState::Held => "(held)",
            QueueState::ForAnotherFrame => "(for another frame)",
        };
        [(index + 1).to_string(), one_line(&item.text, LONGEST_QUEUED), state.into()]
    }))
}

pub fn spaces(
    sizes: &BTreeMap<String, usize>,
    own: Option<&String>,
    configured: &BTreeMap<String, SpaceSource>,
) -> String {
    let groups = sizes.iter().map(|(name, size)| [marked(own == Some(name), name), count(*size, "session")]);
    let about = |source: &SpaceSource| match source {
        SpaceSource::Search(words) => format!("a view of: {words}"),
        SpaceSource::Program => "the rows of its command".into(),
    };
    let views = configured.iter().map(|(name, source)| [marked(false, name), about(source)]);
    columns(groups.chain(views))
}

pub fn toolsets(toolsets: &[ToolsetSummary]) -> String {
    columns(toolsets.iter().map(|toolset| [marked(toolset.is_loaded, &toolset.name), toolset.tools.join(", ")]))
}

pub fn servers(servers: &[ServerSummary]) -> String {
    columns(servers.iter().map(|server| {
        let state = server.offer.map_or("not running".into(), |offered| format!("running, {}", offer(offered)));
        [marked(server.is_connected, &server.name), state]
    }))
}

pub fn offer(offer: ServerOffer) -> String {
    format!("{} and {}", count(offer.tools, "tool"), count(offer.prompts, "prompt"))
}

pub fn prompts(prompts: &[PromptSummary]) -> String {
    columns(prompts.iter().map(|prompt| {
        [prompt.name.clone(), prompt_arguments(prompt), one_line(&prompt.description, LONGEST_DESCRIPTION)]
    }))
}

pub fn prompt_usage(prompt: &PromptSummary) -> String {
    format!("/prompt use {} {}", prompt.name, prompt_arguments(prompt))
}

fn prompt_arguments(prompt: &PromptSummary) -> String {
    let shown =
        |(name, is_required): &(String, bool)| if *is_required { format!("{name}=") } else { format!("[{name}=]") };
    prompt.arguments.iter().map(shown).collect::<Vec<_>>().join(" ")
}

pub fn mode(mode: PermissionMode) -> String {
    let meaning = match mode {
        PermissionMode::ReadOnly => "nothing may be changed",
        PermissionMode::Ask => "a change needs your approval, or a rule",
        PermissionMode::Auto => "what stays inside the project and the sandbox runs unasked",
    };
    format!("{}: {meaning}", mode.name())
}

pub fn permissions(permissions: &Permissions) -> String {
    let is_home = permissions.is_project_home;
    let of_changes = match permissions.mode {
        PermissionMode::ReadOnly => "deny",
        PermissionMode::Auto if !is_home => "allow",
        _ => "ask",
    };
    let defaults = [
        (if is_home { "ask" } else { "allow" }, "reading inside the project, also by sandboxed commands"),
        (of_changes, "changing the project, by edits and sandboxed commands"),
        ("ask", "reading secrets, or outside the project"),
        ("ask", "MCP calls, web pages, and commands with the network or outside the sandbox"),
    ];
    let defaults = defaults.map(|(verdict, what)| [verdict, what, "default"].map(String::from));
    let table = columns(permissions.rules.iter().cloned().chain(defaults));
    let mut text = format!("{table}\nProject: {}\nSandbox: {}", permissions.project, permissions.sandbox);
    text += &format!("\nMode: {}", mode(permissions.mode));
    for (access, prefix) in &permissions.prefixes {
        text += &format!("\nAllowed for this session: {} {prefix} …", access.rule_name());
    }
    for grant in &permissions.grants {
        let what = grant.only.as_ref().map_or_else(|| status::grant(grant), |only| format!("{}: {only}", grant.tool));
        text += &format!("\nAllowed for this session: {what}");
        if !grant.agents.is_empty() {
            text += &format!(", under {}", grant.agents.join(" and "));
        }
    }
    text
}

pub fn agents(agents: &[AgentSummary]) -> String {
    columns(agents.iter().map(|agent| {
        let name = marked(agent.is_current, &agent.name);
        [name, agent.model.clone().unwrap_or_default(), one_line(&agent.purpose, LONGEST_LATEST_PROMPT)]
    }))
}

pub fn agent(settings: &Settings) -> String {
    let rows = [
        ("agent", settings.agent.clone().unwrap_or("none".into())),
        ("model", settings.model.to_string()),
        ("think", settings.think.map_or("default", |level| level.name()).into()),
        ("tools", settings.tools.to_string()),
        ("system prompt", settings.system.as_deref().unwrap_or("none").into()),
    ];
    columns(rows.map(|(name, value)| [name.into(), value]))
}
