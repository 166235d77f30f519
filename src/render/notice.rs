//! The words for notices.

use super::desks;
use super::status::position;
use crate::format::words::{compact, count};
use crate::protocol::Notice;
use crate::session::plan_text;

pub fn notice(notice: &Notice) -> String {
    use Notice::*;
    match notice {
        Problem(error) => format!("{}.", error.to_string().trim_end_matches('.')),
        Text(text) => text.clone(),
        LocalServerChosen(model) => {
            format!("The model is now {model}. To start with it, add `model = \"{model}\"` in /config edit.")
        }
        Instructions(files) => format!("Instructions: {}", files.join(", ")),
        Resumed(place) => format!("Resumed {}.", position(place)),
        Unanswered => "The last prompt went unanswered; /retry sends it again.".into(),
        QueueHeld { session, messages, commands: 0 } => {
            format!("{session} holds {}: /queue shows, /queue send sends.", count(*messages, "queued message"))
        }
        QueueHeld { session, messages, commands } => format!(
            "{session} holds {} and {}: /queue shows, /queue send runs them.",
            count(*commands, "queued command"),
            count(*messages, "message")
        ),
        Joined(messages) => format!("What was kept ({}) has joined the history.", count(*messages, "message")),
        WorkInterrupted(sessions) => {
            format!("Interrupted the work under way in {}. The partial replies are kept.", sessions.join(", "))
        }
        AtDesk { place, allowed } => desks::arrival(place, allowed),
        MentionIsText(name) => format!("There is no file {name}, so @{name} goes as text."),
        AskingOtherwise { refusal, how } => format!("{}. Asking {how}.", refusal.trim_end_matches('.')),
        Trimmed { messages, tokens } => format!(
            "Trimmed {} (~{} tokens); the model can recall them.",
            count(*messages, "old tool message"),
            compact(*tokens)
        ),
        SummaryIsExcerpts => {
            "The model did not finish its summary, so excerpts of the conversation stand in for it.".into()
        }
        Plan(steps) => plan_text(steps),
        WriteCannotBeUndone => "This replaces text that may be secret, so /undo keeps no copy of it.".into(),
        HooksChanged(folder) => format!(
            "The git hooks in {folder} have changed. git runs them outside the sandbox: look at them before you use git."
        ),
        JobEnded { id, how } => format!("Job {id} has ended, {how}."),
    }
}
