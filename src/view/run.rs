//! `digress run`: one turn.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Launch;
use super::lines::LONGEST_INPUT;
use super::presenter::Stream;
use super::printer::Printer;
use crate::engine::{Finished, Front, Kind};
use crate::files;

/// What was piped in, if anything.
pub fn piped() -> Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let read = || {
        let text = files::decode(&files::read_limited(io::stdin().lock(), LONGEST_INPUT)?)?.into_owned();
        ensure!(!text.contains('\0'), "it is not text");
        Ok(Some(text).filter(|text| !text.trim().is_empty()))
    };
    read().context("cannot use standard input")
}

pub async fn main(launch: Launch, prompt: &str, attached: Option<String>, as_json: bool) -> Result<u8> {
    let wanted: fn(&Kind) -> bool =
        if as_json { |kind| !matches!(kind, Kind::Text(_) | Kind::Heading(_)) } else { |_| true };
    Printer::drive(launch, Front::Run, wanted, async |engine, printer| {
        let seat = engine.current();
        attached.into_iter().for_each(|text| engine.attach_text(&seat, "standard input", text));
        let finished = engine.send(&seat, prompt)?.finished().await?;
        if as_json {
            printer.flush();
            printer.write(Stream::Out, &(crate::render::json(&summary(&seat.id, &finished)) + "\n"));
        }
        engine.all_idle().await;
        Ok(())
    })
    .await
}

pub(super) fn summary(session: &str, finished: &Finished) -> Value {
    let Finished { text, stop, usage, .. } = finished;
    json!({"session": session, "text": text, "stop": stop, "usage": {"input": usage.input, "cached": usage.cached, "output": usage.output}})
}
