//! The words for digressions: where one opens and ends, and the list of them.

use super::status;
use crate::format::words::{self, count};
use crate::protocol::{BroughtBack, DigressionSummary, LeftBehind, Position, PushKind};
use crate::session::{DigressionKind, Retain, Stop, one_line};

/// So that a row mostly fits a line.
const LONGEST_QUESTION: usize = 36;

/// One line. Nothing is drawn beside the lines between two marks, so that they can be copied as they are.
pub struct Mark {
    pub opens: bool,
    pub text: String,
    /// For where no prompt shows it.
    position: Option<String>,
}

impl Mark {
    pub fn into_plain_text(self) -> String {
        match self.position {
            Some(position) => format!("{} {position}.", self.text),
            None => self.text,
        }
    }

    pub fn for_terminal(&self) -> String {
        format!("{} {}", if self.opens { "╭─" } else { "╰─" }, self.text)
    }
}

pub fn pushed(opening: PushKind, is_during_turn: bool, position: &Position) -> Mark {
    let what = match opening {
        PushKind::New => "Pushed a digression".into(),
        PushKind::Back(1) => "Pushed: the last exchange is now a digression".into(),
        PushKind::Back(exchanges) => format!("Pushed: the last {exchanges} exchanges are now a digression"),
        PushKind::Reopened(number) => format!("Reopened digression {number}"),
    };
    let next = if is_during_turn { "The reply goes on meanwhile; /pop returns to it" } else { "/pop returns" };
    Mark { opens: true, text: format!("{what}. {next}."), position: Some(status::position(position)) }
}

pub fn popped(
    brought: BroughtBack,
    is_waiting: bool,
    has_replaced: bool,
    left: LeftBehind,
    files: &str,
    position: &Position,
) -> Mark {
    let tokens = words::compact(left.tokens);
    let what = brought_back(brought);
    let mut text = match brought {
        BroughtBack::Nothing | BroughtBack::NothingNew if left.exchanges == 0 => format!("Popped. Kept {what}."),
        BroughtBack::Nothing | BroughtBack::NothingNew => {
            format!("Popped. Kept {what}, left {} (~{tokens} tokens).", count(left.exchanges, "exchange"))
        }
        _ if is_waiting => format!("Popped. Kept {what}, to join after this turn. {}", stayed_out(left.tokens)),
        _ => format!("Popped. Kept {what}. {}", stayed_out(left.tokens)),
    };
    if has_replaced {
        let verb = if is_waiting { "will be" } else { "was" };
        text += &format!(" The parent's history {verb} replaced; /undo restores it.");
    }
    text += files;
    text += &way_back(left);
    Mark { opens: false, text, position: Some(status::position(position)) }
}

/// For an undo or a redo that enters or leaves a digression.
pub fn crossed(opens: bool, text: String) -> Mark {
    Mark { opens, text, position: None }
}

pub fn aside_opened() -> Mark {
    Mark { opens: true, text: "Aside, kept out of the history.".into(), position: None }
}

pub fn off_branch_opened() -> Mark {
    Mark { opens: true, text: "Meanwhile, outside this history:".into(), position: None }
}

pub fn off_branch_ended() -> Mark {
    let text = "/digressions lists side questions, /pick takes a compared answer, and /tree shows all.".into();
    Mark { opens: false, text, position: None }
}

pub fn aside_ended(left: LeftBehind) -> Mark {
    Mark {
        opens: false,
        text: format!("End of the aside. {}{}", stayed_out(left.tokens), way_back(left)),
        position: None,
    }
}

fn stayed_out(tokens: u64) -> String {
    if tokens == 0 { "No tokens stayed out.".into() } else { format!("~{} tokens stayed out.", words::compact(tokens)) }
}

fn way_back(left: LeftBehind) -> String {
    left.number.map_or(String::new(), |number| format!(" /reopen {number} resumes."))
}

fn brought_back(brought: BroughtBack) -> String {
    let remark_on =
        |stop: Stop| stop.incomplete_reason().map_or(String::new(), |reason| format!("; the reply was {reason}"));
    match brought {
        BroughtBack::Nothing => "nothing".into(),
        BroughtBack::NothingNew => "nothing more, since that came back before".into(),
        BroughtBack::ReplyAsPrompt(stop) => format!("the last reply, as your message{}", remark_on(stop)),
        BroughtBack::Messages { retain, count: messages, last_reply } => {
            let remark = last_reply.map_or("; there was no reply".into(), remark_on);
            format!("{} ({}{remark})", retained(retain), count(messages, "message"))
        }
    }
}

fn retained(retain: Retain) -> &'static str {
    match retain {
        Retain::None => "nothing",
        Retain::LastFull => "the last exchange",
        Retain::LastOutline => "the last answer",
        Retain::Session => "everything",
        Retain::SessionOutline => "an outline",
        Retain::Summary => "a summary",
    }
}

pub fn list(digressions: &[DigressionSummary]) -> String {
    if digressions.is_empty() {
        return String::new();
    }
    let heading = ["", "first question", "size", "came back", ""].map(String::from);
    words::columns([heading].into_iter().chain(digressions.iter().map(row)))
}

fn row(digression: &DigressionSummary) -> [String; 5] {
    let mut came_back: Vec<String> = Vec::new();
    if digression.has_answered_call {
        came_back.push("its answer".into());
    }
    for (retain, messages) in &digression.retained {
        came_back.push(retain.map_or_else(|| count(*messages, "message"), |retain| retained(retain).into()));
    }
    came_back.dedup();
    let size = match (digression.kind, digression.exchanges) {
        (DigressionKind::Aside, 1) => "an aside".into(),
        (DigressionKind::Helper, 1) => "a helper".into(),
        (_, exchanges) => count(exchanges, "exchange"),
    };
    [
        digression.number.to_string(),
        one_line(&digression.question, LONGEST_QUESTION),
        format!("{size}, ~{} tokens", words::compact(digression.tokens)),
        if came_back.is_empty() { "nothing".into() } else { came_back.join(", ") },
        digression.open_at.map_or(String::new(), |depth| format!("open at depth {depth}")),
    ]
}
