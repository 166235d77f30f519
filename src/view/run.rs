//! `digress run`: one turn.

use std::cell::Cell;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use serde_json::{Value, json};

use super::launch::Launch;
use super::lines::LONGEST_INPUT;
use super::page::Stream;
use super::printer::{Mode, Printer};
use crate::command::{Input, Start};
use crate::os::files;
use crate::protocol::{Connection, Failed, Finished, Request, Response, Target};
use crate::render;
use crate::session::{Outcome, Stop, Usage};

/// Longer than most programs in a pipeline take to write.
const QUIET_WAIT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const LARGEST_SCHEMA: u64 = 4 * files::MIB;

/// Standard input, which says so when it keeps digress waiting: a caller may have left it open by accident.
struct PipedInput {
    has_explained: bool,
}

impl Read for PipedInput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let input = rustix::stdio::stdin();
        if !self.has_explained && poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&QUIET_WAIT))? == 0 {
            self.has_explained = true;
            let notice = "Waiting for standard input to end, to send it along. If there is none, add `</dev/null`.";
            writeln!(io::stderr(), "{notice}").ok();
        }
        Ok(rustix::io::read(input, buffer)?)
    }
}

/// Whether standard input comes from a program that may still be writing.
pub fn is_input_unfinished() -> bool {
    let input = rustix::stdio::stdin();
    let kind = fstat(input).map(|status| FileType::from_raw_mode(status.st_mode));
    let mut polled = [PollFd::new(&input, PollFlags::IN)];
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
        && poll(&mut polled, Some(&Timespec::default())).is_ok()
        && !polled[0].revents().contains(PollFlags::HUP)
}

/// What was piped in, if anything.
pub fn piped(is_quiet: bool) -> Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let read = || {
        let bytes = files::read_limited(PipedInput { has_explained: is_quiet }, LONGEST_INPUT)?;
        let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(
            !text.contains('\0') && !text.starts_with("%PDF-"),
            "it is not text. Give an image or a PDF with -f PATH"
        );
        if has_bad_bytes && !is_quiet {
            writeln!(io::stderr(), "Standard input has bytes that are not UTF-8. Each is sent as U+FFFD.").ok();
        }
        Ok(Some(files::with_line_feeds(text.into_owned())).filter(|text| !text.trim().is_empty()))
    };
    read().context("cannot use standard input")
}

/// What is printed.
#[derive(Clone, Copy)]
pub struct Printing {
    pub as_json: bool,
    pub only_code: bool,
    pub is_quiet: bool,
}

pub fn read_schema(path: &Path) -> Result<Value> {
    let text = files::read_text(path, LARGEST_SCHEMA)?;
    serde_json::from_str(&text).with_context(|| format!("the schema {} is not JSON", path.display()))
}

pub async fn main(launch: Launch, start: Start, printing: Printing) -> Result<u8> {
    let has_schema = start.schema.is_some();
    let streams_reply = !(printing.as_json || printing.only_code || has_schema);
    let mode = Mode::OneTurn { streams_reply, is_quiet: printing.is_quiet };
    let has_begun = Cell::new(false);
    let printed = Printer::drive(launch, mode, async |connection, _| {
        if let (_, Some(ticket)) = connection.execute(Target::Current, Input::Start(start.into())).await? {
            has_begun.set(true);
            ticket.finished().await?;
        }
        connection.execute(Target::Current, Input::WAIT_FOR_ALL).await?;
        Ok(())
    });
    let printed = printed.await?;
    let printer = &printed.printer;
    let Some(mut ending) = printer.take_ending().filter(|_| !streams_reply) else { return Ok(printed.exit_code()) };
    if printing.only_code {
        ending = ending.and_then(|finished| only_code(finished, printer));
    }
    let text = match ending {
        _ if printing.as_json => {
            render::json(&report(&printed.connection, ending, printer.take_calls(), has_begun.get()).await?)
        }
        Ok(finished) if finished.stop == Stop::Interrupted => return Ok(printed.exit_code()),
        Ok(finished) if has_schema => render::escape_active(&finished.text.replace('\r', "")).into(),
        Ok(finished) if is_output_a_file() => finished.text.trim_end_matches('\n').into(),
        Ok(finished) => render::inert(finished.text.trim_end_matches('\n')).into(),
        Err(_) => return Ok(printed.exit_code()),
    };
    printer.write(Stream::Out, &(text + "\n"));
    Ok(printed.exit_code())
}

/// A pipe may end in a terminal, as with `tee`.
fn is_output_a_file() -> bool {
    fstat(io::stdout()).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file())
}

/// Half a program must not go on to a file or a shell.
fn only_code(finished: Finished, printer: &Printer) -> Result<Finished, Failed> {
    if let Some(reason) = finished.stop.incomplete_reason().filter(|_| finished.stop != Stop::Interrupted) {
        let error = render::describe(&anyhow!("the reply was {reason}, so its code is not printed"));
        printer.fail(&error);
        printer.flush();
        return Err(Failed { error, usage: finished.usage, cost: finished.cost });
    }
    Ok(Finished { text: render::first_code_or_all(&finished.text), ..finished })
}

async fn report(
    connection: &Connection,
    ending: Result<Finished, Failed>,
    calls: Vec<(String, Outcome)>,
    has_begun: bool,
) -> Result<Value> {
    let id = match connection.request(Request::Sessions).await? {
        Response::Sessions(sessions) => sessions.into_iter().find(|session| session.is_current),
        other => bail!(other.unexpected()),
    };
    let id = id.context("no session is open")?.stored_id;
    let mut object = match ending {
        Ok(finished) => summary(&id, &finished),
        Err(failed) => {
            // Without a turn, the last reply is an earlier run's.
            let text = if has_begun { partial_reply(connection).await? } else { String::new() };
            let mut object =
                summary(&id, &Finished { text, usage: failed.usage, cost: failed.cost, ..Finished::default() });
            object["stop"] = "error".into();
            object["error"] = failed.to_string().into();
            object
        }
    };
    object["calls"] = calls.into_iter().map(|(name, outcome)| json!({"name": name, "outcome": outcome})).collect();
    Ok(object)
}

async fn partial_reply(connection: &Connection) -> Result<String> {
    match connection.request(Request::History { target: Target::Current }).await? {
        Response::History(messages) => {
            let reply = messages.last().filter(|(_, message)| message.is_answer());
            Ok(reply.map(|(_, message)| message.text().into()).unwrap_or_default())
        }
        other => bail!(other.unexpected()),
    }
}

pub(super) fn summary(session: &str, finished: &Finished) -> Value {
    json!({"session": session, "text": finished.text, "stop": finished.stop, "usage": usage(finished.usage), "cost": finished.cost})
}

pub(super) fn usage(usage: Usage) -> Value {
    json!({"input": usage.input, "cached": usage.cached, "output": usage.output})
}
