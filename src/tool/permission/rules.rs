//! All the rules in force. Of those that apply to a call, the strictest wins.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::judgement::{Judgement, Reason, Verdict};
use super::rule::{Rule, Toolset};
use super::subject::Subject;
use crate::config::{self, Config};
use crate::format::words;
use crate::os::paths;
use crate::provider::tool_name;

#[derive(Clone, Debug, Default)]
pub struct Rules(pub Vec<Rule>);

impl Rules {
    /// `allowed` are the rules of `--allow`.
    pub fn new(config: &Config, allowed: &[String], toolsets: &[Toolset]) -> Result<Self> {
        let folder_rules = |path: &String| [format!("read({path})"), format!("read({}/*)", path.trim_end_matches('/'))];
        let readable: Vec<String> = config.sandbox.readable.iter().flat_map(folder_rules).collect();
        let writable: Vec<String> = config.sandbox.writable.iter().flat_map(folder_rules).collect();
        let mut rules = Self::default();
        for (texts, verdict) in [
            (&config.permissions.deny, Verdict::Deny),
            (&config.permissions.ask, Verdict::Ask),
            (&config.permissions.allow, Verdict::Allow),
        ] {
            for text in texts {
                let added = rules.add(text, verdict, "config.toml", config, toolsets);
                added.with_context(|| config.line(&["permissions", verdict.name(), text]))?;
            }
        }
        for (texts, source) in
            [(&readable[..], "[sandbox] readable"), (&writable, "[sandbox] writable"), (allowed, "--allow")]
        {
            for text in texts {
                rules.add(text, Verdict::Allow, source, config, toolsets)?;
            }
        }
        Ok(rules)
    }

    /// An agent's own, which only ask or deny.
    pub fn of_agent(name: &str, config: &Config, toolsets: &[Toolset]) -> Result<Self> {
        let (name, agent) = config::lookup(&config.agents, "agent", name)?;
        let mut rules = Self::default();
        for (texts, verdict) in [(&agent.deny, Verdict::Deny), (&agent.ask, Verdict::Ask)] {
            for text in texts {
                let added = rules.add(text, verdict, "the agent", config, toolsets);
                added.with_context(|| config.line(&["agents", name, verdict.name(), text]))?;
            }
        }
        Ok(rules)
    }

    fn add(
        &mut self,
        text: &str,
        verdict: Verdict,
        source: &'static str,
        config: &Config,
        toolsets: &[Toolset],
    ) -> Result<()> {
        let rule = Rule::new(text, verdict, source, config, toolsets);
        self.0.push(rule.with_context(|| format!("the permission rule `{text}`"))?);
        Ok(())
    }

    /// The user's and those of `agents`, with their paths looked up from `project`.
    pub fn of_project(
        config: &Config,
        agents: &[&str],
        allowed: &[String],
        toolsets: &[Toolset],
        project: &Path,
    ) -> Result<Self> {
        for (setting, typed) in config.sandbox.paths() {
            let path = paths::resolve(project, typed).canonicalize();
            ensure!(
                !path.is_ok_and(|path| paths::is_home_or_above(&path)),
                "config.toml: {}: [sandbox] {setting}: `{typed}` holds every program's keys; name the folders that \
                 commands need",
                config.line(&["sandbox", setting, typed])
            );
        }
        let mut rules = Self::new(config, allowed, toolsets)?;
        for agent in agents {
            rules.0.extend(Self::of_agent(agent, config, toolsets)?.0);
        }
        rules.0.sort_by_key(|rule| std::cmp::Reverse(rule.verdict));
        let project = project.canonicalize().unwrap_or_else(|_| project.into());
        for rule in &mut rules.0 {
            rule.add_real_path(&project);
        }
        Ok(rules)
    }

    /// Rules from the lines of a `[permissions]` table, for a `read` and a `shell` toolset and an MCP server `docs`.
    #[cfg(test)]
    pub fn for_test(permissions: &str) -> Result<Self> {
        let config = Config::parse(&format!("mcp.docs.command = 'docs'\n[permissions]\n{permissions}"))?;
        let read = Toolset { name: "read", tools: vec!["read_file", "grep"] };
        let shell = Toolset { name: "shell", tools: vec!["shell"] };
        Self::new(&config, &[], &[read, shell])
    }

    /// The strictest judgement of any subject.
    pub fn judge(&self, tool: &str, subjects: &[Subject]) -> Judgement {
        let judgements = subjects.iter().map(|subject| self.judge_by(|rule| rule.covers(tool), subject));
        judgements.reduce(Judgement::stricter).unwrap_or(Judgement { verdict: Verdict::Ask, reason: Reason::Default })
    }

    /// For a call that touches no file and runs no command. `default` holds if no rule speaks.
    pub fn judge_text(&self, tool: &str, text: &str, default: Verdict) -> Judgement {
        self.judge(tool, &[Subject::Text { text: text.into(), default }])
    }

    /// By those rules alone that `counts` picks.
    pub fn judge_by(&self, counts: impl Fn(&Rule) -> bool, subject: &Subject) -> Judgement {
        let judgements = self.0.iter().filter(|rule| counts(rule)).filter_map(|rule| rule.judge(subject));
        judgements.reduce(Judgement::stricter).unwrap_or_else(|| subject.default_judgement())
    }

    /// Which tools a server has is known only once it runs.
    pub fn check_server(&self, server: &str, tools: &[&str]) -> Result<()> {
        let start = format!("{}__", tool_name(server));
        for rule in self.0.iter().filter(|rule| rule.verdict != Verdict::Allow && rule.tool.starts_with(&start)) {
            let can_match = rule.tool.contains('*') || tools.iter().any(|tool| rule.covers(tool));
            ensure!(can_match, "the permission rule `{}`: {}", rule.text, words::unknown("tool", &rule.tool, tools));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_names_a_tool_a_toolset_or_a_server_and_the_strictest_wins() {
        let cases = [
            ("", "grep", Verdict::Ask),
            ("allow = ['grep']", "grep", Verdict::Allow),
            ("allow = ['grep']", "read_file", Verdict::Ask),
            ("allow = ['read']", "grep", Verdict::Allow),
            ("allow = ['rea*']", "grep", Verdict::Allow),
            ("allow = ['docs']", "docs__find", Verdict::Allow),
            ("allow = ['docs']", "docs2__find", Verdict::Ask),
            ("allow = ['docs__find(*cats*)']", "docs__find", Verdict::Allow),
            ("allow = ['docs__find(*dogs*)']", "docs__find", Verdict::Ask),
            ("allow = ['*']\nask = ['docs']", "docs__find", Verdict::Ask),
            ("allow = ['docs__find']\ndeny = ['docs']", "docs__find", Verdict::Deny),
        ];
        for (permissions, tool, expected) in cases {
            let judgement = Rules::for_test(permissions).unwrap().judge_text(tool, "about cats", Verdict::Ask);
            assert_eq!(judgement.verdict, expected, "{permissions} on {tool}");
        }
    }

    #[test]
    fn a_rule_that_could_guard_nothing_is_refused() {
        let cases = [
            ("shell(ls", "bracket is not closed"),
            ("shell( )", "pattern is empty"),
            ("shell ls", "write TOOL or TOOL(PATTERN)"),
            ("(ls)", "write TOOL or TOOL(PATTERN)"),
            ("Bash(ls)", "unknown tool"),
            ("docs__", "unknown tool"),
        ];
        for (rule, cause) in cases {
            let error = format!("{:#}", Rules::for_test(&format!("deny = ['{rule}']")).unwrap_err());
            assert!(error.contains(cause), "{rule}: {error}");
        }
    }
}
