//! Text that a person has piped in, as in `git diff | digress`, is seldom meant as one paid request a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;

use super::source::ScriptReader;
use crate::command::{self, Blocks, Input};
use crate::os::paths::variable;
use crate::protocol::Connection;
use crate::view::lines::LONGEST_INPUT;
use crate::view::printer::Printer;
use crate::view::terminal::is_in_foreground;

/// Fewer are a handful of questions; the smallest diff has more lines.
const MANY_MESSAGES: usize = 5;
/// After this long without a line, the program that writes them may be waiting for an answer.
const PAUSE: Duration = Duration::from_millis(500);

pub struct StrayTextGuard {
    /// `None` if nobody is there to ask, or once it is settled that this is a script.
    terminal: Option<File>,
    /// Those that have been looked at, whether or not they have been sent.
    messages: usize,
    blocks: Blocks,
}

impl StrayTextGuard {
    pub fn for_a_person() -> Self {
        // Some build servers give their jobs a terminal that nobody watches.
        let is_watched = (io::stderr().is_terminal() || io::stdout().is_terminal()) && variable("CI").is_none();
        let terminal = if is_watched { File::options().read(true).write(true).open("/dev/tty").ok() } else { None };
        Self {
            terminal: terminal.filter(|terminal| is_in_foreground(terminal)),
            messages: 0,
            blocks: Blocks::default(),
        }
    }

    /// Looks at the lines that are to come, and asks if they are many messages and no command.
    pub async fn check(&mut self, source: &mut ScriptReader, connection: &Connection, printer: &Printer) -> Result<()> {
        if self.terminal.is_none() || !source.ahead.is_empty() {
            return Ok(());
        }
        if self.finds_command(source, connection).await {
            self.terminal = None;
        }
        let Some(mut terminal) = self.terminal.take_if(|_| self.messages >= MANY_MESSAGES) else { return Ok(()) };
        printer.flush();
        write!(
            terminal,
            "Standard input holds no command, and would be sent as {} separate messages.\n\
             Send it as one message (y), line by line (l), or not at all (n)? ",
            self.messages
        )?;
        let answer = tokio::task::spawn_blocking(move || BufReader::new(terminal).lines().next()).await?;
        match answer.transpose()?.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" | "o" | "one" => source.join_the_rest().await,
            "l" | "line" | "lines" => Ok(()),
            _ => bail!("standard input was not sent. `… | digress run PROMPT` asks one question about piped text"),
        }
    }

    async fn finds_command(&mut self, source: &mut ScriptReader, connection: &Connection) -> bool {
        let mut size = 0;
        let mut has_line = source.read_ahead().await;
        while has_line {
            if let Some(Ok(line)) = source.ahead.back() {
                size += line.len() as u64 + 1;
                match self.blocks.take(line) {
                    None if command::is_command(line) && connection.parse(line).is_ok() => return true,
                    None if !line.trim().is_empty() => self.messages += 1,
                    Some(Input::Message(_)) => self.messages += 1,
                    _ => {}
                }
            }
            has_line = size <= LONGEST_INPUT && timeout(PAUSE, source.read_ahead()).await == Ok(true);
        }
        false
    }
}
