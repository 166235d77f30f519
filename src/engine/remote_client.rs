//! A client in another process. One on another machine can go on over a new link, exactly where the last broke off.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::desk::joining;
use super::port::LocalPort;
use super::state::client::Presence;
use crate::desk::link;
use crate::desk::link::{LONGEST_REQUEST, LONGEST_SILENCE, LineReader, LineWriter, Link};
use crate::os::files::MIB;
use crate::protocol::{ClientMessage, LinkChange, Port, RequestId, ServerMessage};

/// More than ssh and the sockets on its way can hold.
const KEPT_BYTES: usize = 4 * MIB as usize;
/// Messages that wait go out together, up to about this size.
const BATCH_BYTES: usize = 64 << 10;

pub struct RemoteClient {
    pub token: String,
    pub port: LocalPort,
    pub last_request: Cell<RequestId>,
    sent: RefCell<Sent>,
    /// Ends the present link, or the wait for the next.
    replaced: RefCell<CancellationToken>,
}

#[derive(Default)]
struct Sent {
    count: u64,
    /// The last of them.
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
}

struct Batch {
    lines: Vec<u8>,
    is_last: bool,
}

impl RemoteClient {
    pub fn new(port: LocalPort) -> Self {
        let token = format!("{:032x}", fastrand::u128(..));
        Self { token, port, last_request: 0.into(), sent: RefCell::default(), replaced: RefCell::default() }
    }

    pub async fn can_come_back(&self) -> bool {
        let client = self.port.client.clone();
        client.is_on_other_machine && self.port.handle.call(move |state| !state[&client].is_leaving).await
    }

    pub fn set_presence(&self, presence: Presence) {
        let client = self.port.client.clone();
        self.port.handle.post(move |state| joining::set_presence(state, &client, presence));
    }

    /// Ends the last link. The token fires when the new one is replaced in its turn.
    pub fn take_new_link(&self) -> CancellationToken {
        self.replaced.take().cancel();
        self.replaced.borrow().clone()
    }

    /// The messages after the first `received`, if all of them are still kept.
    pub fn lines_after(&self, received: u64) -> Option<Vec<u8>> {
        let sent = self.sent.borrow();
        let lacking = usize::try_from(sent.count.checked_sub(received)?).ok()?;
        let first = sent.lines.len().checked_sub(lacking)?;
        Some(sent.lines.range(first..).flatten().copied().collect())
    }

    /// The message counts as sent.
    pub fn encode(&self, message: &ServerMessage) -> Vec<u8> {
        let line = link::encode(message);
        if self.port.client.is_on_other_machine {
            let mut sent = self.sent.borrow_mut();
            sent.count += 1;
            sent.bytes += line.len();
            sent.lines.push_back(line.clone());
            while sent.bytes > KEPT_BYTES {
                sent.bytes -= sent.lines.pop_front().map_or(0, |oldest| oldest.len());
            }
        }
        line
    }

    /// Until the link ends or the desk stops. `first` is written first.
    pub async fn converse(&self, link: &mut Link, first: Vec<u8>) -> Result<()> {
        link.reader.longest_line = LONGEST_REQUEST;
        link.reader.longest_silence = self.port.client.is_on_other_machine.then_some(LONGEST_SILENCE);
        // Held during a write, so that a client which reads no responses cannot ask for ever more.
        let writing = Mutex::new(());
        let write = async {
            if self.write_messages(&mut link.writer, first, &writing).await.is_err() {
                // What the client sent before it went is still to be read.
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = write => Ok(()),
            ended = self.read_requests(&mut link.reader, &writing) => ended,
        }
    }

    async fn read_requests(&self, reader: &mut LineReader, writing: &Mutex<()>) -> Result<()> {
        while let Some(message) = reader.next::<ClientMessage>().await? {
            let _no_write_is_stalled = writing.lock().await;
            self.last_request.set(message.id);
            self.port.send(message);
        }
        Ok(())
    }

    /// Returns without an error once it has said that the desk has stopped.
    async fn write_messages(&self, writer: &mut LineWriter, first: Vec<u8>, writing: &Mutex<()>) -> Result<()> {
        let mut batch = self.batch(first, self.port.try_receive());
        loop {
            let turn = writing.lock().await;
            writer.send_lines(&std::mem::take(&mut batch.lines)).await?;
            drop(turn);
            if batch.is_last {
                return Ok(());
            }
            batch = tokio::select! {
                biased;
                message = self.port.receive() => self.batch(Vec::new(), Some(message)),
                empty = link::heartbeat(self.port.client.is_on_other_machine) => self.batch(empty, None),
            };
        }
    }

    /// Adds that message to `lines`, and the others that wait.
    fn batch(&self, lines: Vec<u8>, mut next: Option<ServerMessage>) -> Batch {
        let mut batch = Batch { lines, is_last: false };
        while let Some(message) = next {
            batch.is_last |= matches!(message, ServerMessage::Link(LinkChange::Stopped { .. }));
            batch.lines.append(&mut self.encode(&message));
            next = if batch.lines.len() < BATCH_BYTES { self.port.try_receive() } else { None };
        }
        batch
    }
}
