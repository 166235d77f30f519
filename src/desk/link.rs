//! Lines of JSON between a client and a desk. An empty line only says that its sender is still there.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Child;

use super::peer;
use crate::format::json_line;
use crate::os::files::MIB;

/// Twice the longest input, which grows as it becomes JSON.
pub const LONGEST_REQUEST: usize = 128 * MIB as usize;
/// On a link between machines, each end writes at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
/// After this long without a byte, such a link counts as broken.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// For this long after that, the desk can go on exactly where the link broke, and a program tries to reach it.
pub const TIME_TO_COME_BACK: Duration = Duration::from_secs(600);
const READ_BUFFER_BYTES: usize = 64 << 10;

pub struct Link {
    pub reader: LineReader,
    pub writer: LineWriter,
    /// ssh, for a link to another machine. It ends with the link.
    pub _carrier: Option<Child>,
}

pub struct LineReader {
    pub input: BufReader<Box<dyn AsyncRead + Unpin>>,
    pub longest_line: usize,
    pub longest_silence: Option<Duration>,
}

pub struct LineWriter(pub Box<dyn AsyncWrite + Unpin>);

impl Link {
    pub fn new(input: impl AsyncRead + Unpin + 'static, output: impl AsyncWrite + Unpin + 'static) -> Self {
        let input = BufReader::with_capacity(READ_BUFFER_BYTES, Box::new(input) as Box<dyn AsyncRead + Unpin>);
        Self {
            reader: LineReader { input, longest_line: usize::MAX, longest_silence: None },
            writer: LineWriter(Box::new(output)),
            _carrier: None,
        }
    }

    /// With the id of the process at its other end, or why that one must not be trusted.
    pub fn of_socket(stream: UnixStream) -> (Self, Result<Option<i32>>) {
        let peer = peer::check(&stream);
        let (input, output) = stream.into_split();
        (Self::new(input, output), peer)
    }
}

impl LineReader {
    /// `None` at the end. A line that the end has cut short counts as never sent.
    pub async fn line(&mut self) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        loop {
            let arrived = match self.longest_silence {
                None => self.input.fill_buf().await?,
                Some(limit) => {
                    let silent = |_| anyhow!("nothing has arrived for {} seconds", limit.as_secs());
                    tokio::time::timeout(limit, self.input.fill_buf()).await.map_err(silent)??
                }
            };
            if arrived.is_empty() {
                return Ok(None);
            }
            let end = memchr::memchr(b'\n', arrived);
            let piece = &arrived[..end.unwrap_or(arrived.len())];
            let limit = self.longest_line;
            ensure!(line.len() + piece.len() <= limit, "a message is over the limit of {} MiB", limit / MIB as usize);
            line.extend_from_slice(piece);
            let used = piece.len() + usize::from(end.is_some());
            self.input.consume(used);
            if end.is_some() && !line.is_empty() {
                return Ok(Some(line));
            }
        }
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let Some(line) = self.line().await? else { return Ok(None) };
        json_line::parse(&line).map(Some).context("a message cannot be read")
    }

    pub async fn expect<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next().await?.context("the other end has closed the link")
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    json_line::write(&mut line, value).expect("every message has a JSON form");
    line
}

impl LineWriter {
    pub async fn send(&mut self, value: &impl Serialize) -> Result<()> {
        self.send_lines(&encode(value)).await
    }

    pub async fn send_lines(&mut self, lines: &[u8]) -> Result<()> {
        self.0.write_all(lines).await?;
        Ok(self.0.flush().await?)
    }
}

/// Gives an empty line when one is due, and never ends for a link that needs none.
pub async fn heartbeat(is_needed: bool) -> Vec<u8> {
    if !is_needed {
        std::future::pending::<()>().await;
    }
    tokio::time::sleep(HEARTBEAT).await;
    b"\n".into()
}
