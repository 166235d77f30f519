//! `digress run`: one turn.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Launch;
use super::lines::LONGEST_INPUT;
use super::printer::Printer;
use crate::engine::{Engine, Failed, Finished, Front};
use crate::session::Session;
use crate::{files, render};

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
    let partial = |session: &Session| {
        let reply = session.tree.get(session.head()).map(|node| &node.message).filter(|message| message.is_answer());
        Finished {
            text: reply.map(|reply| reply.text().into()).unwrap_or_default(),
            usage: reply.and_then(|reply| reply.usage()).unwrap_or_default(),
            ..Finished::default()
        }
    };
    let mut object = summary(&seat.id, &ending.clone().unwrap_or_else(|_| seat.read(partial)));
    if let Err(Failed(error)) = ending {
        (object["stop"], object["error"]) = ("error".into(), error.into());
    }
    render::json(&object)
}

pub(super) fn summary(session: &str, finished: &Finished) -> Value {
    let Finished { text, stop, usage, .. } = finished;
    json!({"session": session, "text": text, "stop": stop, "usage": {"input": usage.input, "cached": usage.cached, "output": usage.output}})
}
