//! A long paste stands in the line as a label.

use crate::command;
use crate::format::words::count;

/// A longer paste would push the conversation off the screen.
const MOST_LINES_SHOWN: usize = 10;
const MOST_CHARACTERS_SHOWN: usize = 1000;

#[derive(Default)]
pub struct Pastes {
    /// The paste that is coming in.
    pub arriving: Option<String>,
    /// Each long one's label and text. They last for the run, since a label may be recalled.
    long: Vec<(String, String)>,
}

fn size(text: &str) -> String {
    match text.len() {
        bytes @ ..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        bytes => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

impl Pastes {
    /// Returns what to insert into `line`.
    pub fn add(&mut self, text: String, line: &str) -> String {
        let lines = text.lines().count();
        let is_long = lines > MOST_LINES_SHOWN || text.chars().nth(MOST_CHARACTERS_SHOWN).is_some();
        // What is going to run stays in sight.
        let is_command = line.is_empty() && lines == 1 && command::is_command(&text);
        if !is_long || is_command {
            return text;
        }
        let label = format!("[paste {}: {}, {}]", self.long.len() + 1, count(lines, "line"), size(&text));
        self.long.push((label.clone(), text));
        label
    }

    pub fn starts_with_label(&self, line: &str) -> bool {
        self.long.iter().any(|(label, _)| line.starts_with(label))
    }

    pub fn ends_in_label(&self, text: &str) -> bool {
        self.long.iter().any(|(label, _)| text.ends_with(label))
    }

    /// In one pass, so that a label inside a paste stays text.
    pub fn expand(&self, mut line: &str) -> String {
        let mut whole = String::new();
        loop {
            let found = self.long.iter().filter_map(|(label, text)| Some((line.find(label)?, label.len(), text)));
            let Some((start, length, text)) = found.min_by_key(|(start, ..)| *start) else { return whole + line };
            whole.extend([&line[..start], text]);
            line = &line[start + length..];
        }
    }

    /// The reverse, for showing a line again.
    pub fn collapse(&self, text: &mut String) {
        for (label, paste) in self.long.iter().rev() {
            if text.contains(paste) {
                *text = text.replace(paste, label);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_paste_is_a_label_and_a_label_in_it_stays_text() {
        let mut pastes = Pastes::default();
        let text = "!a @b [paste 2: 11 lines, 0.0 kB]\n".repeat(11);
        let first = pastes.add(text.clone(), "");
        let second = pastes.add("c\n".repeat(11), &first);
        let line = format!("{first} @d {second}");
        assert_eq!(line, "[paste 1: 11 lines, 0.4 kB] @d [paste 2: 11 lines, 0.0 kB]");
        let mut whole = pastes.expand(&line);
        assert_eq!(whole, format!("{text} @d {}", "c\n".repeat(11)));
        pastes.collapse(&mut whole);
        assert_eq!(whole, line);
    }
}
