//! `digress < script`: lines run as if typed, each to its end.

use std::rc::Rc;

use anyhow::{Result, anyhow};

use super::printer::Printer;
use super::{Launch, lines};
use crate::command::Blocks;
use crate::engine::{Engine, Failed, Front, Ticket};

pub async fn main(launch: Launch, keep_going: bool) -> Result<u8> {
    let mut lines = lines::read();
    Printer::drive(launch, Front::Script, None, async |engine, printer| {
        let (mut blocks, mut number, mut start) = (Blocks::default(), 0, 0);
        let goes_on = || !engine.is_quitting() && (keep_going || !printer.has_failed());
        while goes_on()
            && let Some(line) = lines.recv().await.filter(|_| goes_on())
        {
            number += 1;
            start = if blocks.is_open() { start } else { number };
            let is_readable = line.is_ok();
            let step = async {
                run(engine, printer, blocks.take(line.as_ref().map_err(|error| anyhow!("{error:#}"))?), &line?, start)
                    .await
            };
            if let Err(error) = step.await {
                printer.fail(&at_line(if is_readable { start } else { number }, &error));
            }
            printer.flush();
        }
        if blocks.is_open() && goes_on() {
            printer.fail(&anyhow!("line {start}: this \"\"\" is never closed, so the message was not sent"));
        }
        engine.all_idle().await;
        // Lets the last turns in the background name their lines.
        tokio::task::yield_now().await;
        Ok(())
    })
    .await
}

async fn run(
    engine: &Engine,
    printer: &Rc<Printer>,
    in_block: Option<crate::command::Input>,
    line: &str,
    number: usize,
) -> Result<()> {
    let done = engine.execute(&engine.current(), in_block.map_or_else(|| engine.parse(line), Ok)?).await?;
    match done.ticket {
        Some(ticket) if done.is_elsewhere => drop(tokio::task::spawn_local(watch(ticket, printer.clone(), number))),
        Some(ticket) => drop(ticket.finished().await?),
        None => {}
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
