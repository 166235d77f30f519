//! Permission: whether a call is allowed, denied, or put to the user.

use anyhow::{Context, Result, ensure};

use super::TOOLSETS;
use crate::config::Permissions;

/// From the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Allow => "allow",
            Verdict::Ask => "ask",
            Verdict::Deny => "deny",
        }
    }
}

/// One thing that a call touches: a path, or one command of a chain.
#[derive(Clone, Debug)]
pub struct Subject {
    pub text: String,
    /// For a path inside the project: the same path in full.
    pub absolute: Option<String>,
    /// What holds when no rule speaks.
    pub default: Verdict,
    /// The text may not be what runs, so a pattern can forbid it but never clear it.
    pub is_doubtful: bool,
    /// Commands that this one may run in turn, as `sudo rm x` runs `rm x`.
    pub inner: Vec<String>,
}

impl Subject {
    pub fn new(text: &str, default: Verdict) -> Self {
        Self { text: text.into(), absolute: None, default, is_doubtful: false, inner: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub verdict: Verdict,
    pub text: String,
    pub source: &'static str,
    tool: String,
    pattern: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Rules(pub Vec<Rule>);

impl Rule {
    fn new(text: &str, verdict: Verdict, source: &'static str) -> Result<Self> {
        let (tool, pattern) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), Some(rest.strip_suffix(')').context("its bracket is not closed")?.trim()))
            }
            None => (text.trim(), None),
        };
        let names =
            || TOOLSETS.iter().flat_map(|toolset| toolset.tools.iter().copied()).chain(["read", "edit", "plan"]);
        let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
        ensure!(is_name, "write TOOL or TOOL(PATTERN), such as shell(cargo test*)");
        ensure!(pattern != Some(""), "its pattern is empty");
        let expand = |pattern: &str| match (pattern.strip_prefix("~/"), crate::paths::home()) {
            _ if tool == "shell" => pattern.to_owned(),
            (Some(rest), Some(home)) => format!("{}/{rest}", home.display()),
            _ => pattern.trim_start_matches("./").to_owned(),
        };
        // A misspelt deny rule would otherwise guard nothing, and say nothing.
        let is_misspelt = !names().any(|name| name == tool)
            && names().any(|name| strsim::damerau_levenshtein(name, &tool.to_lowercase()) <= 1);
        ensure!(!is_misspelt, crate::words::unknown("tool", tool, names()));
        Ok(Self { verdict, text: text.into(), source, tool: tool.into(), pattern: pattern.map(expand) })
    }

    /// A rule may name a tool, its toolset, its MCP server, or an MCP tool without the server.
    fn covers(&self, tool: &str) -> bool {
        matches(&self.tool, tool)
            || tool
                .split_once("__")
                .is_some_and(|(server, bare)| self.tool == server || self.tool == bare && !is_built_in(bare))
            || TOOLSETS.iter().any(|toolset| toolset.name == self.tool && toolset.tools.contains(&tool))
    }
}

fn is_built_in(name: &str) -> bool {
    TOOLSETS.iter().any(|toolset| toolset.name == name || toolset.tools.contains(&name))
}

impl Rules {
    pub fn new(permissions: &Permissions, allowed: &[String]) -> Result<Self> {
        let lists = [
            (&permissions.deny[..], Verdict::Deny, "config.toml"),
            (&permissions.ask, Verdict::Ask, "config.toml"),
            (&permissions.allow, Verdict::Allow, "config.toml"),
            (allowed, Verdict::Allow, "--allow"),
        ];
        let rules = lists.into_iter().flat_map(|(texts, verdict, source)| {
            texts.iter().map(move |text| {
                Rule::new(text, verdict, source).with_context(|| format!("the permission rule `{text}`"))
            })
        });
        Ok(Self(rules.collect::<Result<_>>()?))
    }

    /// The strictest verdict on any subject.
    pub fn judge(&self, tool: &str, subjects: &[Subject]) -> Verdict {
        let rules: Vec<_> = self.0.iter().filter(|rule| rule.covers(tool)).collect();
        let on = |subject: &Subject| {
            let is_named = |pattern: &str| {
                [&subject.text]
                    .into_iter()
                    .chain(subject.absolute.iter().filter(|_| pattern.starts_with('/')))
                    .any(|text| matches(pattern, text))
            };
            let says = |rule: &&Rule| match (&rule.pattern, rule.verdict) {
                (None, verdict) => Some(verdict),
                (Some(pattern), Verdict::Allow) => {
                    (pattern == "*" || !subject.is_doubtful && is_named(pattern)).then_some(Verdict::Allow)
                }
                (Some(pattern), verdict) if is_named(pattern) => Some(verdict),
                (Some(pattern), _) => (subject.is_doubtful
                    || subject.inner.iter().any(|inner| matches(pattern, inner)))
                .then_some(Verdict::Ask),
            };
            rules.iter().filter_map(says).max().unwrap_or(subject.default)
        };
        subjects.iter().map(on).max().unwrap_or(Verdict::Ask)
    }
}

/// `*` stands for any text, and is the only special character.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|between| middle.split('*').try_fold(between, |left, piece| Some(left.split_once(piece)?.1)))
        .is_some()
}
