//! How a question's answers are offered and typed.

use crate::protocol::{Answer, Question, Request};
use crate::render::status;

pub fn choices(question: &Question) -> String {
    let Some(offers) = &question.offers else { return "Answer y or n.".into() };
    let mut choices = vec!["y (once)".to_owned(), "n (deny; add why, if you like)".to_owned()];
    choices.push(format!("s ({}, for this session)", status::grant(&offers.grant)));
    if !offers.prefixes.is_empty() {
        choices.push(format!("p ({}, for this session)", status::prefixes(&offers.prefixes)));
    }
    if !offers.rules.is_empty() {
        choices.push(format!("r (save the rule {})", status::rules(&offers.rules)));
    }
    let last = choices.pop().unwrap_or_default();
    format!("Answer {} or {last}.", choices.join(", "))
}

/// `None` if the text is no answer.
pub fn parse(text: &str, question: &Question) -> Option<Request> {
    let text = text.trim();
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let answer = match word.trim_end_matches([',', ':']).to_lowercase().as_str() {
        "y" | "yes" | "once" => Answer::Once,
        "n" | "no" | "deny" => Answer::Deny,
        "s" | "session" | "a" | "always" if question.offers.is_some() => Answer::Session,
        "p" | "prefix" => Answer::Prefix,
        "r" | "rule" => Answer::Rule,
        _ => return None,
    };
    let reason = Some(rest.trim().to_owned()).filter(|reason| !reason.is_empty());
    let takes_reason = answer == Answer::Deny && question.offers.is_some();
    let is_answer = question.takes(answer) && (reason.is_none() || takes_reason);
    is_answer.then_some(Request::Answer { question: question.id, answer, reason })
}
