//! Every view ends here, whether by itself, by a signal or by a panic, so that every session is saved.

use std::io;
use std::os::fd::BorrowedFd;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::select_all;
use nix::sys::signal::{SigHandler, Signal as Number};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::stdio;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

use crate::protocol::{Connection, LinkHealth, Request};
use crate::render::desks;

/// How long a way out waits for a reader or a terminal that has stopped taking output.
pub const LAST_WAIT: Duration = Duration::from_secs(1);
/// A link to another machine may have to be made again first.
const TIME_TO_STOP_TURNS: Duration = Duration::from_secs(10);
const PANIC_CODE: u8 = 101;

#[derive(Clone, Copy, PartialEq)]
pub enum CtrlC {
    Quits,
    StopsTheReply,
}

pub struct Exit {
    signals: Vec<(Number, Signal)>,
}

pub struct ExitOutcome {
    pub code: u8,
    pub is_signalled: bool,
    /// Says which sessions could not be saved.
    pub saved: Result<()>,
}

impl Exit {
    pub fn listen(ctrl_c: CtrlC) -> io::Result<Self> {
        let listen = |number: Number| signal(SignalKind::from_raw(number as i32));
        // Once handled, a file size limit fails the write instead of killing the process.
        drop(listen(Number::SIGXFSZ)?);
        let mut numbers = vec![Number::SIGTERM, Number::SIGHUP, Number::SIGQUIT];
        match ctrl_c {
            CtrlC::Quits => numbers.push(Number::SIGINT),
            CtrlC::StopsTheReply => drop(listen(Number::SIGINT)?),
        }
        let mut signals = Vec::new();
        for number in numbers {
            signals.push((number, listen(number)?));
            // SAFETY: the handler makes only system calls that are allowed in one.
            unsafe { signal_hook_registry::register(number as i32, prepare_to_leave)? };
        }
        // SAFETY: as above.
        unsafe { signal_hook_registry::register(Number::SIGALRM as i32, abandon_stalled_output)? };
        Ok(Self { signals })
    }

    /// The exit code for the next signal.
    pub async fn signalled(&mut self) -> u8 {
        let arrivals = self.signals.iter_mut().map(|(_, signal)| Box::pin(signal.recv()));
        let index = select_all(arrivals).await.1;
        exit_code_of(self.signals[index].0)
    }

    /// Runs a view's `work`, which gives an exit code. Then it shuts the engine down, or leaves a desk to go on.
    pub async fn after(&mut self, connection: &Connection, work: impl Future<Output = u8>) -> ExitOutcome {
        let (code, is_signalled) = tokio::select! {
            biased;
            code = self.signalled() => (code, true),
            () = connection.link_ended() => (0, false),
            ended = AssertUnwindSafe(work).catch_unwind() => (ended.unwrap_or(PANIC_CODE), false),
        };
        let saved = if connection.desk().project.desk.is_some() {
            self.leave_desk(connection, is_signalled && code == exit_code_of(Number::SIGINT)).await
        } else {
            connection.request(Request::ShutDown).await.map(drop).map_err(Into::into)
        };
        ExitOutcome { code: code.max(saved.is_err().into()), is_signalled, saved }
    }

    /// The desk has nothing to save for this client, and the link to it may be dead.
    async fn leave_desk(&mut self, connection: &Connection, stops_own_turns: bool) -> Result<()> {
        if stops_own_turns {
            let is_stopped = tokio::select! {
                stopped = timeout(TIME_TO_STOP_TURNS, connection.request(Request::StopOwnTurns)) => matches!(stopped, Ok(Ok(_))),
                _ = self.signalled() => false,
            };
            ensure!(is_stopped, "the desk could not be reached, so its turn may be going on");
        }
        let left = timeout(LAST_WAIT, connection.request(Request::ShutDown)).await;
        let is_confirmed = left.is_ok() && connection.link() == LinkHealth::Sound;
        let lines = connection.unconfirmed_lines().join("\n");
        ensure!(is_confirmed || lines.is_empty(), "the desk does not answer, so this may not have arrived:\n{lines}");
        Ok(left.ok().transpose().map(drop)?)
    }
}

fn exit_code_of(signal: Number) -> u8 {
    128 + signal as u8
}

/// The engine's thread sees a signal only when it runs, and a write or job control can keep it from running.
fn prepare_to_leave() {
    for number in [Number::SIGTTIN, Number::SIGTTOU] {
        // SAFETY: ignoring a signal runs no code.
        unsafe { nix::sys::signal::signal(number, SigHandler::SigIgn).ok() };
    }
    set_alarm();
}

fn set_alarm() {
    nix::unistd::alarm::set(LAST_WAIT.as_secs() as u32);
}

/// The alarm breaks into a write that hangs. It then starts again by itself, and finds /dev/null in the stream's place.
fn abandon_stalled_output() {
    if let Ok(nowhere) = rustix::fs::open(c"/dev/null", OFlags::WRONLY, Mode::empty()) {
        if is_stalled(stdio::stdout()) {
            stdio::dup2_stdout(&nowhere).ok();
        }
        if is_stalled(stdio::stderr()) {
            stdio::dup2_stderr(&nowhere).ok();
        }
    }
    set_alarm();
}

fn is_stalled(stream: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
}

/// How a person can come back, if there is anything to come back to.
pub fn farewell(connection: &Connection) -> Option<String> {
    let desk = connection.desk();
    if let Some(place) = &desk.project.desk {
        let has_jobs = desk.current_state().status.as_ref().is_some_and(|status| status.jobs > 0);
        let is_at_work = has_jobs || desk.sessions.iter().any(|session| session.is_busy);
        let is_stopped = connection.link_ended().now_or_never().is_some();
        return Some(if is_stopped {
            "The desk has been stopped. All is saved.".into()
        } else {
            desks::farewell(place, is_at_work)
        });
    }
    let has_stored = desk.project.is_saving && desk.sessions.iter().any(|session| session.is_used);
    has_stored.then(|| "Saved. `digress -c` comes back here, and `digress -r` finds any session.".into())
}
