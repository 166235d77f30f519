//! The things that a call touches, in the form that permission rules are matched against.

use reqwest::Url;

use super::judgement::{Judgement, Reason, Verdict};

#[derive(Clone, Debug)]
pub enum Subject {
    File(FileSubject),
    /// One command of a shell line.
    Command(CommandSubject),
    Address(Url),
    Text {
        text: String,
        default: Verdict,
    },
}

#[derive(Clone, Debug)]
pub struct FileSubject {
    /// From the project's root; absent outside it.
    pub relative: Option<String>,
    pub absolute: String,
    /// Other paths that lead to it, such as a link's. A rule can forbid it by these, but not allow it.
    pub aliases: Vec<String>,
    pub is_folder: bool,
    pub default: Verdict,
    pub allowed_by: AllowedBy,
}

/// Which allow rules count for a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllowedBy {
    AnyRule,
    /// It is outside the project, so the rule must say where.
    AbsolutePattern,
    /// It is a secret, so the rule must name it.
    ItsName,
    /// git obeys it outside the sandbox, so the rule must be for this very file.
    ItsPath,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandSubject {
    /// Its words, without their quotes.
    pub text: String,
    /// The same, one by one. Empty if it is no ordinary command.
    pub words: Vec<String>,
    /// The text is all that it does. Otherwise a pattern can forbid it, but never allow it.
    pub is_plain: bool,
    /// The same command, spelled another way.
    pub aliases: Vec<String>,
    /// Its start, if only the running shell knows the rest.
    pub computed_after: Option<String>,
}

/// Without a port that is the scheme's usual one.
pub fn host_and_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    url.port().map_or(host.into(), |port| format!("{host}:{port}"))
}

impl FileSubject {
    /// As a rule for this very file would spell it.
    pub fn path(&self) -> &str {
        self.relative.as_ref().unwrap_or(&self.absolute)
    }
}

impl Subject {
    /// What holds if no rule applies.
    pub fn default_judgement(&self) -> Judgement {
        match self {
            Subject::File(file) => {
                let reason = match file.allowed_by {
                    AllowedBy::AnyRule => Reason::Default,
                    AllowedBy::AbsolutePattern => Reason::Outside(file.path().into()),
                    AllowedBy::ItsPath => Reason::ObeyedByGit(file.path().into()),
                    AllowedBy::ItsName => Reason::Secret(file.path().into()),
                };
                Judgement { verdict: file.default, reason }
            }
            Subject::Command(_) | Subject::Address(_) => Judgement { verdict: Verdict::Ask, reason: Reason::Default },
            Subject::Text { default, .. } => Judgement { verdict: *default, reason: Reason::Default },
        }
    }
}
