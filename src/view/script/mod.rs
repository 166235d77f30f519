//! `digress < script`: lines run as if typed, each to its end.

mod source;
mod stray_text;

use std::rc::Rc;

use anyhow::Result;

use self::source::{ScriptReader, Step};
use self::stray_text::StrayTextGuard;
use super::launch::Launch;
use super::printer::{Mode, Printer};
use crate::command::Input;
use crate::protocol::{Connection, Error, ErrorKind, Target, Ticket};
use crate::render;

pub async fn main(launch: Launch, keep_going: bool) -> Result<u8> {
    let mut source = ScriptReader::new();
    let printed = Printer::drive(launch, Mode::Script, async |connection, printer| {
        let mut guard = StrayTextGuard::for_a_person();
        let goes_on = || !connection.is_leaving() && (keep_going || !printer.has_failed());
        while goes_on() {
            guard.check(&mut source, connection, printer).await?;
            let Some(step) = source.next(connection).await.filter(|_| goes_on()) else { break };
            let line_number = step.line_number;
            if let Err(error) = run(connection, printer, step).await {
                printer.fail(&at_line(line_number, &error));
            }
            printer.flush();
        }
        connection.execute(Target::Current, Input::WAIT_FOR_ALL).await?;
        // Lets the last turns in the background name their lines.
        tokio::task::yield_now().await;
        Ok(())
    });
    Ok(printed.await?.exit_code())
}

async fn run(connection: &Connection, printer: &Rc<Printer>, step: Step) -> Result<()> {
    let (_, Some(ticket)) = connection.execute(Target::Current, step.input?).await? else { return Ok(()) };
    if ticket.is_elsewhere {
        tokio::task::spawn_local(watch(ticket, printer.clone(), step.line_number));
    } else {
        ticket.finished().await?;
    }
    Ok(())
}

async fn watch(ticket: Ticket, printer: Rc<Printer>, number: usize) {
    if let Err(error) = ticket.finished().await {
        printer.fail(&at_line(number, &error));
    }
}

fn at_line(number: usize, error: &anyhow::Error) -> Error {
    let error = render::describe(error);
    match error.kind {
        ErrorKind::TurnFailed => Error::new(ErrorKind::Other, format!("line {number} failed")),
        _ => Error { message: format!("line {number}: {}", error.message), ..error },
    }
}
