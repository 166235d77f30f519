//! `digress < script`: lines run as if typed, each to its end.

mod source;
mod stray_text;

use std::rc::Rc;

use anyhow::{Result, anyhow};

use self::source::{Source, Step};
use self::stray_text::Guard;
use super::Launch;
use super::printer::Printer;
use crate::engine::{Engine, Failed, Front, Ticket};

pub async fn main(launch: Launch, keep_going: bool) -> Result<u8> {
    let mut source = Source::new();
    Printer::drive(launch, Front::Script, None, async |engine, printer| {
        let mut guard = Guard::for_a_person();
        let goes_on = || !engine.is_quitting() && (keep_going || !printer.has_failed());
        while goes_on() {
            guard.check(&mut source, engine, printer).await?;
            let Some(step) = source.next(engine).await.filter(|_| goes_on()) else { break };
            let line_number = step.line_number;
            if let Err(error) = run(engine, printer, step).await {
                printer.fail(&at_line(line_number, &error));
            }
            printer.flush();
        }
        engine.all_idle().await;
        // Lets the last turns in the background name their lines.
        tokio::task::yield_now().await;
        Ok(())
    })
    .await
}

async fn run(engine: &Engine, printer: &Rc<Printer>, step: Step) -> Result<()> {
    let done = engine.execute(&engine.current(), step.input?).await?;
    let Some(ticket) = done.ticket else { return Ok(()) };
    if done.is_elsewhere {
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

fn at_line(number: usize, error: &anyhow::Error) -> anyhow::Error {
    if error.is::<Failed>() { anyhow!("line {number} failed") } else { anyhow!("line {number}: {error:#}") }
}
