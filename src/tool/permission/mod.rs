//! Permission: whether a call is allowed, denied, or put to the user.

mod judgement;
mod pattern;
mod rule;
mod rules;
mod subject;

pub use judgement::{Judgement, Reason, Verdict};
pub use rule::{Rule, Toolset};
pub use rules::Rules;
pub use subject::{AllowedBy, CommandSubject, FileSubject, Subject, host_and_port};
