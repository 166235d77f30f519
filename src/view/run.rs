//! `digress run`: one turn.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};

use super::launch::Launch;
use super::lines::LONGEST_INPUT;
use super::page::Stream;
use super::printer::{Mode, Printer};
use crate::command::Input;
use crate::protocol::{Connection, Failed, Finished, Request, Response, Target};
use crate::session::Usage;
use crate::{files, render};

/// Longer than most programs in a pipeline take to write.
const QUIET_WAIT: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Standard input, which says so when it keeps digress waiting: a caller may have left it open by accident.
#[derive(Default)]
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

/// What was piped in, if anything.
pub fn piped() -> Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let read = || {
        let text = files::decode(&files::read_limited(PipedInput::default(), LONGEST_INPUT)?)?.into_owned();
        ensure!(!text.contains('\0'), "it is not text");
        Ok(Some(text).filter(|text| !text.trim().is_empty()))
    };
    read().context("cannot use standard input")
}

pub async fn main(launch: Launch, prompt: &str, attached: Option<String>, as_json: bool) -> Result<u8> {
    let mode = if as_json { Mode::OneTurnQuietly } else { Mode::OneTurn };
    let printed = Printer::drive(launch, mode, async |connection, _| {
        if let Some(text) = attached {
            connection.post(Request::AttachText { name: "standard input".into(), text });
        }
        if let (_, Some(ticket)) = connection.execute(Target::Current, Input::Message(prompt.into())).await? {
            ticket.finished().await?;
        }
        connection.execute(Target::Current, Input::WAIT_FOR_ALL).await?;
        Ok(())
    });
    let printed = printed.await?;
    if as_json && let Some(ending) = printed.printer.take_ending() {
        let report = report(&printed.connection, ending).await?;
        printed.printer.write(Stream::Out, &(render::json(&report) + "\n"));
    }
    Ok(printed.exit_code())
}

async fn report(connection: &Connection, ending: Result<Finished, Failed>) -> Result<Value> {
    let id = match connection.request(Request::Sessions).await? {
        Response::Sessions(sessions) => sessions.into_iter().find(|session| session.is_current),
        other => bail!(other.unexpected()),
    };
    let id = id.context("no session is open")?.stored_id;
    let failed = match ending {
        Ok(finished) => return Ok(summary(&id, &finished)),
        Err(failed) => failed,
    };
    let partial = Finished { text: partial_reply(connection).await?, usage: failed.usage, ..Finished::default() };
    let mut object = summary(&id, &partial);
    object["stop"] = "error".into();
    object["error"] = failed.to_string().into();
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
    json!({"session": session, "text": finished.text, "stop": finished.stop, "usage": usage(finished.usage)})
}

pub(super) fn usage(usage: Usage) -> Value {
    json!({"input": usage.input, "cached": usage.cached, "output": usage.output})
}
