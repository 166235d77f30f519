//! The two commands that digress runs by itself: a desk's own process, and the relay to it on a host.

use std::io;

use anyhow::{Context, Result};
use tokio::io::AsyncWriteExt;

use super::desks::carry_out;
use super::launch::Whereabouts;
use crate::desk::host::{ANSWER_MARK, RelayAnswer, RelayRequest};
use crate::desk::link::{self, Link};
use crate::desk::local::Started;
use crate::engine::Server;
use crate::format::json_line;
use crate::os::paths::{self, Paths};
use crate::render;
use crate::view::exit::{CtrlC, Exit};

pub async fn serve(name: &str, place: Whereabouts) -> Result<u8> {
    let mut exit = Exit::listen(CtrlC::Quits)?;
    let opened = Server::open(place.paths, place.options, name);
    let started = match &opened {
        Ok(Some(_)) => Started::Listening,
        Ok(None) => Started::NameTaken,
        Err(error) => Started::Failed(render::describe(error).to_string()),
    };
    // Whoever started it may have gone.
    json_line::write(io::stdout(), &started).ok();
    if let Some(server) = opened? {
        server.serve(exit.signalled()).await;
    }
    Ok(0)
}

pub async fn relay() -> Result<u8> {
    let mut client = Link::new(tokio::io::stdin(), tokio::io::stdout());
    let request: RelayRequest = client.reader.expect().await?;
    let answered = async {
        let task = request.task()?;
        if let Some(typed) = &request.folder {
            let folder = paths::resolve(&std::env::current_dir()?, typed);
            std::env::set_current_dir(&folder).with_context(|| format!("cannot enter {}", folder.display()))?;
        }
        carry_out(task, &Paths::discover()?).await
    };
    let failed = |error| (RelayAnswer::Failed(render::describe(&error).to_string()), None);
    let (answer, desk) = answered.await.unwrap_or_else(failed);
    client.writer.send_lines(&[ANSWER_MARK.as_bytes(), &link::encode(&answer)].concat()).await?;
    let Some(mut desk) = desk else { return Ok(0) };
    let towards_desk = async {
        tokio::io::copy_buf(&mut client.reader.input, &mut desk.writer.0).await.ok();
        // The desk then ends the link, once it has read all.
        desk.writer.0.shutdown().await.ok();
        std::future::pending().await
    };
    tokio::select! {
        never = towards_desk => never,
        _ = tokio::io::copy(&mut desk.reader.input, &mut client.writer.0) => Ok(0),
    }
}
