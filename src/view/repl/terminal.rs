//! The terminal's mode, and lending the terminal out.

use std::io::{self, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, raise};
use rustix::termios::{InputModes, LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::files;
use crate::paths::variable;
use crate::view::lines::LONGEST_INPUT;

pub fn write(text: &str) {
    // A terminal that has gone ends the REPL through its input.
    io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()).ok();
}

/// The user's own settings.
#[derive(Clone)]
pub struct Terminal(Termios);

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let terminal = Self(tcgetattr(io::stdin())?);
        terminal.make_raw();
        Ok(terminal)
    }

    /// It stays so between two lines too, or keys typed then would be echoed and translated.
    fn make_raw(&self) {
        let mut raw = self.0.clone();
        raw.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG | LocalModes::IEXTEN;
        raw.input_modes -= InputModes::ICRNL | InputModes::IXON;
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok();
    }

    pub fn restore(&self) {
        tcsetattr(io::stdin(), OptionalActions::Now, &self.0).ok();
    }

    fn lend<T>(&self, borrower: impl FnOnce() -> T) -> T {
        self.restore();
        let result = borrower();
        self.make_raw();
        result
    }

    pub fn suspend(&self) {
        self.lend(|| raise(Signal::SIGTSTP).ok());
    }

    /// Lets the user change `text` in their editor.
    pub fn edit(&self, text: &str) -> Result<String> {
        let editor = variable("VISUAL").or_else(|| variable("EDITOR")).unwrap_or_else(|| "vi".into());
        let words = shlex::split(&editor)
            .filter(|words| !words.is_empty())
            .context("$VISUAL or $EDITOR has an unclosed quote")?;
        let mut file = tempfile::Builder::new().prefix("digress-").suffix(".md").tempfile()?;
        file.write_all(text.as_bytes())?;
        let status = self.lend(|| Command::new(&words[0]).args(&words[1..]).arg(file.path()).status());
        let status = status.with_context(|| format!("cannot start the editor `{editor}`; set $EDITOR"))?;
        ensure!(status.success(), "the editor failed ({status}), so nothing changed");
        let edited = files::read_text(file.path(), LONGEST_INPUT)?.replace("\r\n", "\n");
        Ok(edited.strip_suffix('\n').filter(|_| !text.ends_with('\n')).unwrap_or(&edited).into())
    }
}

/// Gives the terminal back on every way out, a panic included.
pub struct Tenancy(pub Terminal);

impl Drop for Tenancy {
    fn drop(&mut self) {
        write("\x1b[?2004l");
        self.0.restore();
    }
}
