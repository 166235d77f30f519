//! What the rules say of a call, and why.

use crate::preferences::permission_mode::Access;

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
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// No rule speaks.
    Default,
    /// No rule names this path, which is outside the project.
    Outside(String),
    /// No rule names this path, which holds a secret.
    Secret(String),
    /// No rule names this path, which is a hook or a setting of git's.
    ObeyedByGit(String),
    Rule(String),
    /// A command may turn out to be one that this rule is about.
    PossibleMatch(String),
    ReadOnlyMode,
    /// No rule allows a command this access. It holds the pattern that would.
    Access(Access, String),
}

impl Judgement {
    pub const fn by_default(verdict: Verdict) -> Self {
        Self { verdict, reason: Reason::Default }
    }

    /// No rule has spoken, and it is about nothing secret or outside the project.
    pub fn asks_by_default(&self) -> bool {
        *self == Self::by_default(Verdict::Ask)
    }

    /// Of two with one verdict, the one whose reason says more.
    pub fn stricter(self, other: Self) -> Self {
        let says_more = other.verdict == self.verdict && self.reason == Reason::Default;
        if other.verdict > self.verdict || says_more { other } else { self }
    }

    /// Whether saving a rule is a way to be rid of this question. One for a secret is for the user to write.
    pub fn yields_to_allow_rule(&self) -> bool {
        matches!(self.reason, Reason::Default | Reason::Outside(_) | Reason::Access(..))
    }

    /// Whether the two are alike but for their paths.
    pub fn has_same_reason_as(&self, other: &Self) -> bool {
        match (&self.reason, &other.reason) {
            (Reason::Outside(_), Reason::Outside(_)) | (Reason::Secret(_), Reason::Secret(_)) => {
                self.verdict == other.verdict
            }
            _ => self == other,
        }
    }

    /// Why a call of `tool` that this judgement did not allow has not run, and what would let it.
    pub fn refusal(&self, tool: &str) -> String {
        let unasked = "it needs approval, and there is nobody to ask";
        let rule_for = |path: &str| shlex::try_quote(&format!("{tool}({path})")).unwrap_or_default().into_owned();
        match &self.reason {
            Reason::Rule(rule) if self.verdict == Verdict::Deny => format!("a permission rule forbids this: `{rule}`"),
            Reason::Rule(rule) => format!("{unasked} (the rule `{rule}` in config.toml asks)"),
            Reason::PossibleMatch(rule) => format!(
                "{unasked} (it may run what the rule `{rule}` in config.toml is about; a command that is \
                 spelled out in plain words is judged by itself)"
            ),
            Reason::Outside(path) => format!("{unasked} (outside the project; --allow {} permits it)", rule_for(path)),
            Reason::Secret(path) => format!("{unasked} (it may hold a secret; --allow {} permits it)", rule_for(path)),
            Reason::ObeyedByGit(path) => {
                format!("{unasked} (git obeys it outside the sandbox; --allow {} permits it)", rule_for(path))
            }
            Reason::ReadOnlyMode => "the user has chosen read-only mode, in which nothing may be changed".into(),
            Reason::Access(access, pattern) => {
                format!("{unasked} (its access is `{}`; --allow {} permits it)", access.name(), rule_for(pattern))
            }
            Reason::Default => format!("{unasked} (--allow {tool} permits it)"),
        }
    }
}
