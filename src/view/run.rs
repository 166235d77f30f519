//! `digress run`: one turn.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};

use super::Launch;
use super::lines::LONGEST_INPUT;
use super::printer::Printer;
use crate::engine::{Engine, Failed, Finished, Front};
use crate::session::{Session, Usage};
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
    Printer::drive(launch, Front::Run, as_json.then_some(report), async |engine, _| {
        let seat = engine.current();
        attached.into_iter().for_each(|text| engine.attach_text(&seat, "standard input", text));
        engine.send(&seat, prompt)?.finished().await?;
        engine.all_idle().await;
        Ok(())
    })
    .await
}

fn report(engine: &Engine, ending: Result<Finished, Failed>) -> String {
    let seat = engine.current();
    let failed = match ending {
        Ok(finished) => return render::json(&summary(&seat.stored_id(), &finished)),
        Err(failed) => failed,
    };
    let partial_text = |session: &Session| {
        let reply = session.tree.get(session.head()).filter(|node| node.message.is_answer());
        reply.map(|node| node.message.text().into_owned()).unwrap_or_default()
    };
    let partial = Finished { text: seat.read(partial_text), usage: failed.usage, ..Finished::default() };
    let mut object = summary(&seat.stored_id(), &partial);
    object["stop"] = "error".into();
    object["error"] = failed.message.into();
    render::json(&object)
}

pub(super) fn summary(session: &str, finished: &Finished) -> Value {
    json!({"session": session, "text": finished.text, "stop": finished.stop, "usage": usage(finished.usage)})
}

pub(super) fn usage(usage: Usage) -> Value {
    json!({"input": usage.input, "cached": usage.cached, "output": usage.output})
}
