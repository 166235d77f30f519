//! What the rules say of a call, and why.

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

impl Judgement {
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
