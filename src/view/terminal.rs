//! The terminal's mode, and releasing it to other programs.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, raise};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

use crate::os::files;
use crate::os::paths::{expand_home, variable};
use crate::view::lines::LONGEST_INPUT;

/// No signal says that a running job has been brought to the foreground, so it has to look.
const FOREGROUND_CHECK: Duration = Duration::from_millis(100);

/// Standard output without a lock, so that one thread's stalled write holds up no other.
/// It never fails: a terminal that has gone ends the REPL through its input.
pub struct UnlockedOutput;

impl Write for UnlockedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match rustix::io::write(rustix::stdio::stdout(), bytes) {
            Ok(length) => Ok(length),
            Err(Errno::INTR) => Err(io::ErrorKind::Interrupted.into()),
            Err(_) => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn write(text: &str) {
    UnlockedOutput.write_all(text.as_bytes()).ok();
}

/// A background job that reads the terminal or sets its modes is stopped.
pub fn is_in_foreground(terminal: impl AsFd) -> bool {
    tcgetpgrp(terminal).map_or(true, |group| group == rustix::process::getpgrp())
}

pub fn has_hung_up() -> bool {
    let input = rustix::stdio::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().contains(PollFlags::HUP)
}

#[derive(Clone)]
pub struct Terminal(Arc<TerminalState>);

struct TerminalState {
    users_settings: Termios,
    /// To an editor, or to the shell.
    is_released: AtomicBool,
    times_retaken: AtomicUsize,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let users_settings = tcgetattr(io::stdin())?;
        let terminal =
            Self(Arc::new(TerminalState { users_settings, is_released: false.into(), times_retaken: 0.into() }));
        terminal.make_raw();
        Ok(terminal)
    }

    /// It stays so between two lines too, or keys typed then would be echoed and translated.
    fn make_raw(&self) {
        let mut raw = self.0.users_settings.clone();
        raw.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG | LocalModes::IEXTEN;
        raw.input_modes -= InputModes::ICRNL | InputModes::IXON;
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok();
    }

    pub fn restore(&self) {
        if is_in_foreground(io::stdin()) {
            tcsetattr(io::stdin(), OptionalActions::Now, &self.0.users_settings).ok();
        }
    }

    /// Makes the terminal raw again if another program has changed that, and returns whether one had.
    pub fn retake(&self) -> bool {
        if self.0.is_released.load(Ordering::SeqCst) || !is_in_foreground(io::stdin()) {
            return false;
        }
        let is_changed = tcgetattr(io::stdin()).is_ok_and(|now| now.local_modes.contains(LocalModes::ISIG));
        if is_changed {
            self.make_raw();
            self.0.times_retaken.fetch_add(1, Ordering::SeqCst);
        }
        is_changed
    }

    /// Grows whenever the screen may have been written on by another program.
    pub fn times_retaken(&self) -> usize {
        self.0.times_retaken.load(Ordering::SeqCst)
    }

    fn release_while<T>(&self, run: impl FnOnce() -> T) -> T {
        self.0.is_released.store(true, Ordering::SeqCst);
        self.restore();
        let result = run();
        // After `bg`, replies go on; after `kill`, the sessions must be saved.
        while !is_in_foreground(io::stdin()) {
            std::thread::sleep(FOREGROUND_CHECK);
        }
        self.make_raw();
        self.0.is_released.store(false, Ordering::SeqCst);
        result
    }

    pub fn suspend(&self) {
        self.release_while(|| raise(Signal::SIGTSTP).ok());
    }

    pub fn edit_file(&self, path: &Path) -> Result<()> {
        let editor = variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".into());
        let words = shlex::split(&editor)
            .filter(|words| !words.is_empty())
            .context("$VISUAL or $EDITOR has an unclosed quote")?;
        let words: Vec<String> = words.iter().map(|word| expand_home(word)).collect();
        let status = self.release_while(|| Command::new(&words[0]).args(&words[1..]).arg(path).status());
        let status = status.with_context(|| format!("cannot start the editor `{editor}`; set $EDITOR"))?;
        ensure!(status.success(), "the editor failed ({status}), so nothing changed");
        Ok(())
    }

    /// Shows styled text in the user's pager, which is a line for the shell, as `man` and git take it.
    pub fn page(&self, pager: &str, text: &str) -> Result<()> {
        let mut command = Command::new("/bin/sh");
        // Without this, less shows colours as escapes.
        command.args(["-c", pager]).env("LESS", format!("{} -R", variable("LESS").unwrap_or_default()));
        let status = self.release_while(|| {
            let mut child = command.stdin(Stdio::piped()).spawn()?;
            // The user may leave before the pager has read it all.
            if let Some(mut input) = child.stdin.take() {
                input.write_all(text.as_bytes()).ok();
            }
            child.wait()
        })?;
        // The shell's codes for a program that cannot be run.
        ensure!(!matches!(status.code(), Some(126 | 127)), "cannot start the pager `{pager}`; change or unset $PAGER");
        Ok(())
    }

    /// Lets the user change `text` in their editor.
    pub fn edit(&self, text: &str) -> Result<String> {
        let mut file = tempfile::Builder::new().prefix("digress-").suffix(".md").tempfile()?;
        file.write_all(text.as_bytes())?;
        self.edit_file(file.path())?;
        let edited = files::with_line_feeds(files::read_text(file.path(), LONGEST_INPUT)?);
        Ok(edited.strip_suffix('\n').filter(|_| !text.ends_with('\n')).unwrap_or(&edited).into())
    }
}

/// Gives the terminal back on every way out, a panic included.
pub struct RawModeGuard(pub Terminal);

impl Drop for RawModeGuard {
    fn drop(&mut self) {
        write("\x1b[?2004l");
        self.0.restore();
    }
}
