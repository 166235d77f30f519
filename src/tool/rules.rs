//! Permission: whether a call is allowed, denied, or put to the user.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::TOOLSETS;
use super::pattern::{Pattern, matches};
use super::subject::{AllowedBy, Subject};
use crate::config::Config;
use crate::provider::api::tool_name;
use crate::{paths, words};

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

/// A verdict, and what a user would have to change to get another.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub ground: Ground,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ground {
    /// No rule speaks.
    Default,
    /// No rule names this path, which is outside the project.
    Outside(String),
    /// No rule names this path, which holds a secret.
    Secret(String),
    Rule(String),
    /// A command may turn out to be one that this rule is about.
    Suspicion(String),
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub verdict: Verdict,
    pub text: String,
    pub source: &'static str,
    tool: String,
    pattern: Option<Pattern>,
}

#[derive(Clone, Debug, Default)]
pub struct Rules(pub Vec<Rule>);

fn built_in_names() -> impl Iterator<Item = &'static str> {
    TOOLSETS.iter().flat_map(|toolset| [toolset.name].into_iter().chain(toolset.tools.iter().copied()))
}

/// A rule for a tool that does not exist would guard nothing, and say nothing.
fn check_name(tool: &str, config: &Config) -> Result<()> {
    let servers: Vec<String> = config.mcp.keys().map(|name| tool_name(name)).collect();
    let is_of_server = |server: &String| {
        let start = format!("{server}__");
        let may_be_its_tool = tool.split_once('*').is_some_and(|(fixed, _)| start.starts_with(fixed));
        tool == server || tool.len() > start.len() && tool.starts_with(&start) || may_be_its_tool
    };
    if built_in_names().any(|name| matches(tool, name)) || servers.iter().any(is_of_server) {
        return Ok(());
    }
    let mut choices: Vec<String> = built_in_names().map(Into::into).collect();
    choices.dedup();
    choices.extend(servers.iter().flat_map(|server| [server.clone(), format!("{server}__TOOL")]));
    bail!(words::unknown("tool, toolset or MCP server", tool, choices))
}

impl Rule {
    fn new(text: &str, verdict: Verdict, source: &'static str, config: &Config) -> Result<Self> {
        let (tool, pattern) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), Some(rest.strip_suffix(')').context("its bracket is not closed")?.trim()))
            }
            None => (text.trim(), None),
        };
        let is_name = !tool.is_empty() && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c));
        ensure!(is_name, "write TOOL or TOOL(PATTERN), such as shell(cargo test*)");
        ensure!(pattern != Some(""), "its pattern is empty");
        check_name(tool, config)?;
        Ok(Self { verdict, text: text.into(), source, tool: tool.into(), pattern: pattern.map(Pattern::new) })
    }

    /// A rule may name a tool, its toolset or its MCP server.
    pub fn covers(&self, tool: &str) -> bool {
        matches(&self.tool, tool)
            || tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"))
            || TOOLSETS.iter().any(|toolset| matches(&self.tool, toolset.name) && toolset.tools.contains(&tool))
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
            (Some(pattern), Subject::Text { text, .. }) => pattern.matches_text(text),
        }
    }

    fn guards(&self, subject: &Subject) -> bool {
        match (&self.pattern, subject) {
            (None, _) => true,
            (Some(pattern), Subject::File(file)) => pattern.guards_file(file),
            (Some(pattern), Subject::Command(command)) => pattern.guards_command(command),
            (Some(pattern), Subject::Text { text, .. }) => pattern.matches_text(text),
        }
    }

    fn suspects(&self, subject: &Subject) -> bool {
        let (Some(pattern), Subject::Command(command)) = (&self.pattern, subject) else { return false };
        command.may_run.iter().any(|guess| pattern.may_match(guess))
    }

    fn judge(&self, subject: &Subject) -> Option<Judgement> {
        let applies = if self.verdict == Verdict::Allow { self.allows(subject) } else { self.guards(subject) };
        if applies {
            return Some(Judgement { verdict: self.verdict, ground: Ground::Rule(self.text.clone()) });
        }
        let is_suspect = self.verdict != Verdict::Allow && self.suspects(subject);
        is_suspect.then(|| Judgement { verdict: Verdict::Ask, ground: Ground::Suspicion(self.text.clone()) })
    }
}

impl Rules {
    /// `allowed` are the rules of `--allow`.
    pub fn new(config: &Config, allowed: &[String]) -> Result<Self> {
        let folder_rules = |path: &String| [format!("read({path})"), format!("read({}/*)", path.trim_end_matches('/'))];
        let readable: Vec<String> = config.sandbox.readable.iter().flat_map(folder_rules).collect();
        let lists = [
            (&config.permissions.deny[..], Verdict::Deny, "config.toml"),
            (&config.permissions.ask, Verdict::Ask, "config.toml"),
            (&config.permissions.allow, Verdict::Allow, "config.toml"),
            (&readable, Verdict::Allow, "[sandbox] readable"),
            (allowed, Verdict::Allow, "--allow"),
        ];
        let mut rules = Vec::new();
        for (texts, verdict, source) in lists {
            for text in texts {
                let rule = Rule::new(text, verdict, source, config);
                rules.push(rule.with_context(|| format!("the permission rule `{text}`"))?);
            }
        }
        Ok(Self(rules))
    }

    /// The same, with their paths looked up from `project`.
    pub fn of_project(config: &Config, allowed: &[String], project: &Path) -> Result<Self> {
        for typed in &config.sandbox.readable {
            let path = paths::resolve(project, typed).canonicalize();
            ensure!(
                !path.is_ok_and(|path| paths::is_home_or_above(&path)),
                "[sandbox] readable: `{typed}` holds every program's keys; name the folders that commands need"
            );
        }
        let project = project.canonicalize().unwrap_or_else(|_| project.into());
        let mut rules = Self::new(config, allowed)?;
        for rule in &mut rules.0 {
            if let Some(pattern) = &mut rule.pattern {
                pattern.add_real_path(&project, rule.verdict);
            }
        }
        Ok(rules)
    }

    /// The strictest judgement of any subject.
    pub fn judge(&self, tool: &str, subjects: &[Subject]) -> Judgement {
        let judgements = subjects.iter().map(|subject| self.judge_by(|rule| rule.covers(tool), subject));
        judgements.reduce(Judgement::stricter).unwrap_or(Judgement { verdict: Verdict::Ask, ground: Ground::Default })
    }

    pub(super) fn have_pattern_for(&self, tool: &str) -> bool {
        self.0.iter().any(|rule| rule.covers(tool) && rule.has_pattern())
    }

    pub(super) fn judge_by(&self, counts: impl Fn(&Rule) -> bool, subject: &Subject) -> Judgement {
        let judgements = self.0.iter().filter(|rule| counts(rule)).filter_map(|rule| rule.judge(subject));
        judgements.reduce(Judgement::stricter).unwrap_or_else(|| Judgement::by_default(subject))
    }

    /// Which tools a server has is known only once it runs.
    pub fn check_server(&self, server: &str, tools: &[&str]) -> Result<()> {
        let start = format!("{}__", tool_name(server));
        for rule in self.0.iter().filter(|rule| rule.verdict != Verdict::Allow && rule.tool.starts_with(&start)) {
            let is_sound = rule.tool.contains('*') || tools.iter().any(|tool| rule.covers(tool));
            ensure!(is_sound, "the permission rule `{}`: {}", rule.text, words::unknown("tool", &rule.tool, tools));
        }
        Ok(())
    }
}

impl Judgement {
    fn by_default(subject: &Subject) -> Self {
        let ground = match subject {
            Subject::File(file) if file.allowed_by == AllowedBy::ItsName => Ground::Secret(file.path().into()),
            Subject::File(file) if file.allowed_by == AllowedBy::AbsolutePattern => Ground::Outside(file.path().into()),
            _ => Ground::Default,
        };
        Self { verdict: subject.default_verdict(), ground }
    }

    /// Of two with one verdict, the one whose ground says more.
    pub fn stricter(self, other: Self) -> Self {
        let says_more = other.verdict == self.verdict && self.ground == Ground::Default;
        if other.verdict > self.verdict || says_more { other } else { self }
    }

    /// Whether the two are alike but for their paths.
    pub fn has_same_reason_as(&self, other: &Self) -> bool {
        match (&self.ground, &other.ground) {
            (Ground::Outside(_), Ground::Outside(_)) | (Ground::Secret(_), Ground::Secret(_)) => {
                self.verdict == other.verdict
            }
            _ => self == other,
        }
    }

    /// Why a call of `tool` that this judgement did not allow has not run, and what would let it.
    pub fn refusal(&self, tool: &str) -> String {
        let unasked = "it needs approval, and there is nobody to ask";
        let rule_for = |path: &str| shlex::try_quote(&format!("{tool}({path})")).unwrap_or_default().into_owned();
        match &self.ground {
            Ground::Rule(rule) if self.verdict == Verdict::Deny => format!("a permission rule forbids this: `{rule}`"),
            Ground::Rule(rule) => format!("{unasked} (the rule `{rule}` under [permissions] asks)"),
            Ground::Suspicion(rule) => format!(
                "{unasked} (it may run what the rule `{rule}` under [permissions] is about; a command that is \
                 spelled out in plain words is judged by itself)"
            ),
            Ground::Outside(path) => format!("{unasked} (outside the project; --allow {} permits it)", rule_for(path)),
            Ground::Secret(path) => format!("{unasked} (it may hold a secret; --allow {} permits it)", rule_for(path)),
            Ground::Default => format!("{unasked} (--allow {tool} permits it)"),
        }
    }
}
