//! The words with which servers end a reply. Gateways pass one API's words on in another, so all share one list.

use super::failure::Failure;
use crate::provider::failure::quote;
use crate::session::Stop;

const WHOLE: [&str; 11] = [
    // OpenAI, and Gemini in capitals
    "stop",
    "tool_calls",
    "function_call",
    "completed",
    // Anthropic
    "end_turn",
    "stop_sequence",
    "tool_use",
    // Together and TGI
    "eos",
    "eos_token",
    // Cohere
    "complete",
    "tool_call",
];
const AT_LENGTH_LIMIT: [&str; 5] =
    ["length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"];
const FILTERED: [&str; 15] = [
    "content_filter",
    "content_filtered",
    "refusal",
    "sensitive",
    "guardrail_intervened",
    "error_toxic",
    // Gemini
    "safety",
    "recitation",
    "language",
    "blocklist",
    "prohibited_content",
    "spii",
    "image_safety",
    "image_prohibited_content",
    "image_recitation",
];
/// Failures that another try may not meet.
const TRANSIENT: [&str; 10] = [
    "abort",
    "error",
    "network_error",
    "insufficient_system_resource",
    // Gemini
    "other",
    "malformed_function_call",
    "malformed_response",
    "unexpected_tool_call",
    "too_many_tool_calls",
    "missing_thought_signature",
];
/// What some servers write in place of null while the reply goes on.
const NOT_YET: [&str; 4] = ["", "null", "none", "finish_reason_unspecified"];
const LONGEST_QUOTE: usize = 300;

fn is_among(words: &[&str], word: &str) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// What an ending means, if `word` is one.
pub fn known_stop(word: &str) -> Option<Stop> {
    let meanings: [(&[&str], Stop); 4] = [
        (&WHOLE, Stop::End),
        (&AT_LENGTH_LIMIT, Stop::Length),
        (&FILTERED, Stop::Filtered),
        (&TRANSIENT, Stop::CutOff),
    ];
    meanings.into_iter().find(|(words, _)| is_among(words, word)).map(|(_, stop)| stop)
}

/// A word that is not known does not make a reply whole.
pub fn stop(word: &str) -> Option<Stop> {
    if is_among(&NOT_YET, word) { None } else { Some(known_stop(word).unwrap_or(Stop::CutOff)) }
}

pub fn cut_off(word: &str, explanation: &str) -> Failure {
    let mut message = format!("the reply was cut off: the server ended it with `{}`", quote(word, LONGEST_QUOTE));
    if !explanation.is_empty() {
        message += &format!(" ({})", quote(explanation, LONGEST_QUOTE));
    }
    if is_among(&TRANSIENT, word) { Failure::transient(message) } else { Failure::fatal(message) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::failure::FailureKind;

    #[test]
    fn only_a_known_word_makes_a_reply_whole() {
        let cases = [
            ("end_turn", Some(Stop::End)),
            ("STOP", Some(Stop::End)),
            ("MAX_TOKENS", Some(Stop::Length)),
            ("refusal", Some(Stop::Filtered)),
            ("abort", Some(Stop::CutOff)),
            ("stopped", Some(Stop::CutOff)),
            ("", None),
            ("FINISH_REASON_UNSPECIFIED", None),
        ];
        for (word, expected) in cases {
            assert_eq!(stop(word), expected, "{word}");
        }
    }

    #[test]
    fn only_a_known_failure_is_tried_again() {
        assert_eq!(cut_off("network_error", "").kind, FailureKind::Transient(None));
        assert_eq!(cut_off("stopped", "").kind, FailureKind::Fatal);
    }
}
