//! One permission rule: `TOOL` or `TOOL(PATTERN)`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::judgement::{Judgement, Reason, Verdict};
use super::pattern::{Pattern, matches};
use super::subject::{AllowedBy, Subject};
use crate::config::Config;
use crate::format::words;
use crate::preferences::permission_mode::Access;
use crate::provider::tool_name;
use crate::session::RECALL_TOOL;

const WIDER_ACCESS: [Access; 2] = [Access::Network, Access::Outside];

/// Built-in tools that are loaded together, and that a rule can name together.
#[derive(Debug)]
pub struct Toolset {
    pub name: &'static str,
    pub tools: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub verdict: Verdict,
    pub text: String,
    pub source: &'static str,
    /// A tool, a toolset or an MCP server. It may hold a `*`.
    pub(super) tool: String,
    /// The tools of the toolsets that it names.
    toolset_tools: Vec<&'static str>,
    pattern: Option<Pattern>,
}

impl Rule {
    pub(super) fn new(
        text: &str,
        verdict: Verdict,
        source: &'static str,
        config: &Config,
        toolsets: &[Toolset],
    ) -> Result<Self> {
        let (tool, pattern) = split_tool_and_pattern(text)?;
        let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
        ensure!(is_name, "write TOOL or TOOL(PATTERN), such as shell(cargo test*)");
        ensure!(pattern != Some(""), "its pattern is empty");
        if !WIDER_ACCESS.iter().any(|access| access.name() == tool) {
            check_name(tool, config, toolsets)?;
        }
        let named_toolsets = toolsets.iter().filter(|toolset| matches(tool, toolset.name));
        Ok(Self {
            verdict,
            text: text.into(),
            source,
            tool: tool.into(),
            toolset_tools: named_toolsets.flat_map(|toolset| &toolset.tools).copied().collect(),
            pattern: pattern.map(Pattern::new),
        })
    }

    pub(super) fn add_real_path(&mut self, project: &Path) {
        if let Some(pattern) = &mut self.pattern {
            pattern.add_real_path(project, self.verdict);
        }
    }

    /// A rule may name a tool, its toolset or its MCP server.
    pub fn covers(&self, tool: &str) -> bool {
        let names_its_server = tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"));
        matches(&self.tool, tool) || names_its_server || self.toolset_tools.contains(&tool)
    }

    /// The level of shell commands that it names. No wildcard stands for one.
    pub fn access(&self) -> Option<Access> {
        WIDER_ACCESS.into_iter().find(|access| access.name() == self.tool)
    }

    /// Whether it singles out some paths or commands, and not a tool as a whole.
    pub fn has_pattern(&self) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| !pattern.is_everything())
    }

    pub fn fixed_start(&self) -> Option<PathBuf> {
        self.pattern.as_ref()?.fixed_start()
    }

    fn allows(&self, subject: &Subject) -> bool {
        match (self.pattern.as_ref().filter(|_| self.has_pattern()), subject) {
            (None, Subject::File(file)) => file.allowed_by == AllowedBy::AnyRule,
            (None, _) => true,
            (Some(pattern), Subject::File(file)) => pattern.allows_file(file),
            (Some(pattern), Subject::Command(command)) => pattern.allows_command(command),
            (Some(pattern), Subject::Address(url)) => pattern.matches_address(url),
            (Some(pattern), Subject::Text { text, .. }) => pattern.matches_text(text),
        }
    }

    fn guards(&self, subject: &Subject) -> bool {
        match (&self.pattern, subject) {
            (None, _) => true,
            (Some(pattern), Subject::File(file)) => pattern.guards_file(file),
            (Some(pattern), Subject::Command(command)) => pattern.guards_command(command),
            (Some(pattern), Subject::Address(url)) => pattern.matches_address(url),
            (Some(pattern), Subject::Text { text, .. }) => pattern.matches_text(text),
        }
    }

    /// Whether a command may turn out to be one that the rule guards.
    fn may_guard(&self, subject: &Subject) -> bool {
        let (Some(pattern), Subject::Command(command)) = (&self.pattern, subject) else { return false };
        command.computed_after.as_ref().is_some_and(|start| pattern.may_match(start))
    }

    /// `None` if the rule does not apply.
    pub(super) fn judge(&self, subject: &Subject) -> Option<Judgement> {
        let applies = if self.verdict == Verdict::Allow { self.allows(subject) } else { self.guards(subject) };
        if applies {
            return Some(Judgement { verdict: self.verdict, reason: Reason::Rule(self.text.clone()) });
        }
        let is_suspect = self.verdict != Verdict::Allow && self.may_guard(subject);
        is_suspect.then(|| Judgement { verdict: Verdict::Ask, reason: Reason::PossibleMatch(self.text.clone()) })
    }
}

fn split_tool_and_pattern(text: &str) -> Result<(&str, Option<&str>)> {
    let Some((tool, rest)) = text.trim().split_once('(') else { return Ok((text.trim(), None)) };
    let pattern = rest.strip_suffix(')').context("its bracket is not closed")?;
    Ok((tool.trim(), Some(pattern.trim())))
}

/// A rule for a tool that does not exist would guard nothing, and say nothing.
fn check_name(tool: &str, config: &Config, toolsets: &[Toolset]) -> Result<()> {
    let mut choices: Vec<String> = vec![RECALL_TOOL.into()];
    for toolset in toolsets {
        choices.push(toolset.name.into());
        choices.extend(toolset.tools.iter().map(|tool| tool.to_string()));
    }
    let servers: Vec<String> = config.mcp.keys().map(|name| tool_name(name)).collect();
    if choices.iter().any(|name| matches(tool, name)) || servers.iter().any(|server| may_be_of_server(tool, server)) {
        return Ok(());
    }
    choices.dedup();
    choices.extend(servers.iter().flat_map(|server| [server.clone(), format!("{server}__TOOL")]));
    bail!(words::unknown("tool, toolset or MCP server", tool, choices))
}

fn may_be_of_server(tool: &str, server: &str) -> bool {
    let prefix = format!("{server}__");
    let names_its_tool = tool.len() > prefix.len() && tool.starts_with(&prefix);
    let may_match_its_tool = tool.split_once('*').is_some_and(|(fixed, _)| prefix.starts_with(fixed));
    tool == server || names_its_tool || may_match_its_tool
}
