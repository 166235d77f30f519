//! Signals that end digress in good order.

use std::io;

use nix::sys::signal::Signal as Number;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let listen = |number: Number| signal(SignalKind::from_raw(number as i32));
        // Once handled, a file size limit fails the write instead of killing the process.
        drop(listen(Number::SIGXFSZ)?);
        Ok(Self {
            interrupt: listen(Number::SIGINT)?,
            terminate: listen(Number::SIGTERM)?,
            hang_up: listen(Number::SIGHUP)?,
        })
    }

    /// The exit code for the next signal.
    pub async fn next(&mut self, counts_interrupt: bool) -> u8 {
        128 + tokio::select! {
            _ = self.interrupt.recv(), if counts_interrupt => Number::SIGINT,
            _ = self.terminate.recv() => Number::SIGTERM,
            _ = self.hang_up.recv() => Number::SIGHUP,
        } as u8
    }
}
