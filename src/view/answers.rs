//! How a question's answers are offered and typed.

use crate::engine::{Answer, Question};

pub fn choices(question: &Question) -> String {
    match &question.for_session {
        Some(offer) => format!("Answer y (once), n (deny) or s ({offer}, for this session)."),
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
