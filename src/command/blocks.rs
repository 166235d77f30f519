//! Messages of several lines.

use super::input::Input;

const BLOCK_MARK: &str = "\"\"\"";

/// Gathers the lines between two `"""` lines into one message.
#[derive(Default)]
pub struct Blocks {
    open: Option<Vec<String>>,
}

impl Blocks {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Drops what the open block holds so far.
    pub fn forget_lines(&mut self) {
        if let Some(lines) = &mut self.open {
            lines.clear();
        }
    }

    /// `None` if the line has nothing to do with a block.
    pub fn take(&mut self, line: &str) -> Option<Input> {
        match (line.trim() == BLOCK_MARK, self.open.take()) {
            (false, None) => return None,
            (true, None) => self.open = Some(Vec::new()),
            (true, Some(lines)) if lines.iter().all(|line| line.trim().is_empty()) => {}
            (true, Some(lines)) => return Some(Input::Message(lines.join("\n"))),
            (false, Some(lines)) => self.open.insert(lines).push(line.into()),
        }
        Some(Input::Nothing)
    }
}
