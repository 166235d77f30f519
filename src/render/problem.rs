//! Any failure as an [`Error`], and the words for a [`Problem`].

use std::fmt::{self, Display};

use super::desks;
use crate::protocol::{Error, ErrorKind, Failed, Problem, causes};

/// Any failure, as a client gets it.
pub fn describe(error: &anyhow::Error) -> Error {
    let message = causes(error);
    if error.is::<Failed>() {
        return Error::new(ErrorKind::TurnFailed, message);
    }
    match error.downcast_ref::<Error>().cloned().or_else(|| error.downcast_ref().map(worded)) {
        Some(cause) => Error { message, ..cause },
        None => Error::new(ErrorKind::Other, message),
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&worded(self).message)
    }
}

impl std::error::Error for Problem {}

fn worded(problem: &Problem) -> Error {
    use Problem::*;
    match problem {
        Busy(name) => Error::busy(format!("{name} is busy with a reply, so nothing changed"))
            .with_hint("/wait for it, stop it with Esc, or /push to go on beside it"),
        Leaving => Error::new(ErrorKind::Interrupted, "digress is quitting"),
        Interrupted => Error::new(ErrorKind::Interrupted, "interrupted"),
        HeldElsewhere { id } => {
            Error::busy(format!("session {id} cannot be opened: it is open elsewhere, in another digress process"))
                .with_hint(format!("To go on in a fork of it, start digress and type `/resume {id} fork=yes`"))
        }
        HeldByDesk { id, desk, project } => {
            let place = project.as_ref().map_or(String::new(), |project| format!(", in {project},"));
            let join = desks::command(desk, None);
            let hint =
                format!("`{join} --session {id}`{place} joins it, and `/resume {id} fork=yes` goes on in a fork");
            Error::busy(format!("session {id} cannot be opened: it is open elsewhere, on desk {desk}")).with_hint(hint)
        }
        AnswerNotOffered(id) => Error::invalid(format!("question {id} does not offer that answer")),
        NoSaveIsOn => Error::new(ErrorKind::Denied, "--no-save is on, so nothing on disk is changed"),
        EmptyMessage => Error::invalid("the message is empty"),
        NothingToCompact => Error::invalid("there is nothing to compact: the latest exchange always stays as it is"),
        AnswerUnusable(stop) => {
            let reason = stop.incomplete_reason().unwrap_or("empty");
            Error::new(ErrorKind::Other, format!("the model's answer was {reason}"))
        }
        NotAttachable(path) => {
            Error::invalid(format!("{path} is neither text nor a PDF, nor a PNG, JPEG, GIF or WebP image"))
        }
    }
}
