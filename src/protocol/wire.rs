//! The protocol as lines of JSON, for a client in another process.
//!
//! The client's first line is a [`Hello`]. It is answered with a snapshot, or with an error and the end.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use super::error::{Error, ErrorKind};
use super::message::{ClientAbilities, DeskSnapshot, Port, ServerMessage, VERSION};
use crate::files::MIB;
use crate::json_line;

const LONGEST_LINE: u64 = 64 * MIB;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    #[serde(default)]
    pub abilities: ClientAbilities,
}

/// Serves one client until its input ends. A line that cannot be read is answered under the id 0, and ends it too.
pub async fn serve(
    join: impl FnOnce(ClientAbilities) -> (Box<dyn Port>, DeskSnapshot),
    input: impl AsyncRead + Unpin,
    mut output: impl AsyncWrite + Unpin,
) -> Result<()> {
    let served = converse(join, BufReader::new(input), &mut output).await;
    if let Err(error) = &served {
        let error = Error { kind: ErrorKind::Invalid, message: format!("{error:#}"), hint: None };
        write(&mut output, &ServerMessage::Response { id: 0, result: Box::new(Err(error)) }).await.ok();
    }
    served
}

async fn converse(
    join: impl FnOnce(ClientAbilities) -> (Box<dyn Port>, DeskSnapshot),
    mut input: impl AsyncBufRead + Unpin,
    output: &mut (impl AsyncWrite + Unpin),
) -> Result<()> {
    let hello: Hello = read(&mut input).await?.context("the client sent nothing")?;
    ensure!(hello.version == VERSION, "the client speaks version {}, and this digress {VERSION}", hello.version);
    let (port, snapshot) = join(hello.abilities);
    write(output, &ServerMessage::Snapshot(snapshot.into())).await?;
    // Held during a write, so that a client which reads no responses cannot ask for ever more.
    let writing = Mutex::new(());
    let receive = async {
        while let Some(message) = read(&mut input).await? {
            drop(writing.lock().await);
            port.send(message);
        }
        Ok(())
    };
    let send = async {
        loop {
            let message = port.receive().await;
            let _writing = writing.lock().await;
            write(output, &message).await?;
        }
    };
    tokio::select! {
        ended = receive => ended,
        failed = send => failed,
    }
}

async fn read<T: DeserializeOwned>(input: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<T>> {
    let mut line = Vec::new();
    if input.take(LONGEST_LINE + 1).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    ensure!(line.len() as u64 <= LONGEST_LINE, "a line is over the limit of {} MiB", LONGEST_LINE / MIB);
    json_line::parse(&line).map(Some)
}

async fn write(output: &mut (impl AsyncWrite + Unpin), message: &ServerMessage) -> Result<()> {
    let mut line = Vec::new();
    json_line::write(&mut line, message)?;
    output.write_all(&line).await?;
    Ok(output.flush().await?)
}
