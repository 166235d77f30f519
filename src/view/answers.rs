//! How a question's answers are offered and typed.

use crate::protocol::{Answer, Question};
use crate::render::status;

pub fn choices(question: &Question) -> String {
    match &question.for_session {
        Some(grant) => format!("Answer y (once), n (deny) or s ({}, for this session).", status::grant(grant)),
        None => "Answer y or n.".into(),
    }
}

pub fn parse(text: &str, question: &Question) -> Option<Answer> {
    match text.trim().to_lowercase().as_str() {
        "y" | "yes" | "once" => Some(Answer::Once),
        "n" | "no" | "deny" => Some(Answer::Deny),
        "s" | "session" | "a" | "always" if question.for_session.is_some() => Some(Answer::Session),
        _ => None,
    }
}
