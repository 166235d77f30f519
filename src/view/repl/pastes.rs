//! What was pasted into the line. A long paste stands there as a label, and no pasted `@` or `!` acts.

use std::collections::HashMap;

use crate::command::{self, starts_with_shell_sign};
use crate::session::TypedSigns;
use crate::words::count;

/// A longer paste would push the conversation off the screen.
const MOST_LINES_SHOWN: usize = 10;
const MOST_CHARACTERS_SHOWN: usize = 1000;

/// The signs in a line that are only text.
#[derive(Clone, Default)]
struct PastedSigns {
    /// The line began with a paste, which is then no command if it has several lines.
    began_line: bool,
    shell: bool,
    mentions: Vec<String>,
}

#[derive(Default)]
pub struct Pastes {
    /// The paste that is coming in.
    pub arriving: Option<String>,
    /// Each long one's label and text. They last for the run, since a label may be recalled.
    long: Vec<(String, String)>,
    in_line: PastedSigns,
    /// The line's next change is a paste, even if it then reads as an earlier line.
    has_just_pasted: bool,
    /// For the lines that can come back, by recall or as a draft.
    of_earlier_lines: HashMap<String, PastedSigns>,
}

fn size(text: &str) -> String {
    match text.len() {
        bytes @ ..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        bytes => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

fn has_signs(line: &str) -> bool {
    starts_with_shell_sign(line) || command::mentions(line).next().is_some()
}

impl Pastes {
    /// Returns what to insert at `cursor`.
    pub fn add(&mut self, text: String, line: &str, cursor: usize) -> String {
        self.has_just_pasted = !text.is_empty();
        self.in_line.began_line |= line.is_empty();
        let lines = text.lines().count();
        let is_long = lines > MOST_LINES_SHOWN || text.chars().nth(MOST_CHARACTERS_SHOWN).is_some();
        // What is going to run stays in sight.
        let is_command = line.is_empty() && lines == 1 && command::is_command(&text);
        if is_long && !is_command {
            let label = format!("[paste {}: {}, {}]", self.long.len() + 1, count(lines, "line"), size(&text));
            self.long.push((label.clone(), text));
            return label;
        }
        self.in_line.shell |= cursor == 0 && starts_with_shell_sign(&text);
        self.in_line.mentions.extend(command::mentions(&text).map(|(_, name)| name).filter(|name| !name.is_empty()));
        text
    }

    /// Of a line that has changed out of sight, as in the user's editor, only the signs that were `typed` before still act.
    pub fn keep_only(&mut self, typed: &TypedSigns, line: &str) {
        let mentions = command::mentions(line).map(|(_, name)| name);
        self.in_line = PastedSigns {
            began_line: self.in_line.began_line,
            shell: !typed.shell && starts_with_shell_sign(line),
            mentions: mentions.filter(|name| !name.is_empty() && !typed.mentions.contains(name)).collect(),
        };
    }

    /// For a paste that has made `line` of `before` without passing here.
    pub fn take_unseen(&mut self, typed: &TypedSigns, before: &str, line: &str) {
        self.in_line.began_line |= before.is_empty();
        self.keep_only(typed, line);
    }

    /// The line has changed, perhaps by recall.
    pub fn follow(&mut self, before: &str, line: &str) {
        let is_one_key =
            |longer: &str, shorter| longer.strip_prefix(shorter).is_some_and(|end| end.chars().count() <= 1);
        if std::mem::take(&mut self.has_just_pasted) {
            return;
        }
        if line.is_empty() && !before.is_empty() {
            self.in_line = PastedSigns::default();
        } else if !is_one_key(line, before)
            && !is_one_key(before, line)
            && let Some(earlier) = self.of_earlier_lines.get(line)
        {
            self.in_line = earlier.clone();
        }
    }

    /// For a line from an earlier run.
    pub fn learn(&mut self, line: &str, typed: &TypedSigns) {
        if has_signs(line) {
            let present = std::mem::take(&mut self.in_line);
            self.keep_only(typed, line);
            self.end_line(line);
            self.in_line = present;
        }
    }

    pub fn end_line(&mut self, line: &str) {
        let pasted = std::mem::take(&mut self.in_line);
        if has_signs(line) || pasted.began_line {
            self.of_earlier_lines.insert(line.into(), pasted);
        }
    }

    pub fn typed_signs(&self, line: &str) -> TypedSigns {
        let is_typed = |name: &String| {
            let is_from = |pasted: &String| name.starts_with(pasted) || pasted.starts_with(name);
            !name.is_empty() && !self.in_line.mentions.iter().any(is_from)
        };
        TypedSigns {
            shell: starts_with_shell_sign(line) && !self.in_line.shell,
            mentions: command::mentions(line).map(|(_, name)| name).filter(is_typed).collect(),
        }
    }

    pub fn is_one_message(&self, line: &str) -> bool {
        let starts_with_label = self.long.iter().any(|(label, _)| line.starts_with(label));
        starts_with_label || self.in_line.began_line && line.trim_end().contains('\n')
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
    fn a_long_paste_is_a_label_whose_signs_do_not_act() {
        let mut pastes = Pastes::default();
        let text = "!a @b [paste 2: 11 lines, 0.0 kB]\n".repeat(11);
        let first = pastes.add(text.clone(), "", 0);
        let second = pastes.add("c\n".repeat(11), &first, first.len());
        let line = format!("{first} @d {second}");
        assert_eq!(line, "[paste 1: 11 lines, 0.4 kB] @d [paste 2: 11 lines, 0.0 kB]");
        assert_eq!(pastes.typed_signs(&line), TypedSigns { shell: false, mentions: vec!["d".into()] });
        let mut whole = pastes.expand(&line);
        assert_eq!(whole, format!("{text} @d {}", "c\n".repeat(11)));
        pastes.collapse(&mut whole);
        assert_eq!(whole, line);
    }

    #[test]
    fn a_pasted_sign_stays_text_when_recalled_but_not_when_typed_again() {
        let mut pastes = Pastes::default();
        let line = pastes.add("!ls @a".into(), "", 0) + " @b";
        let only_typed = TypedSigns { shell: false, mentions: vec!["b".into()] };
        assert_eq!(pastes.typed_signs(&line), only_typed);
        pastes.follow("", &line);
        pastes.end_line(&line);
        pastes.follow(&line[..line.len() - 1], &line);
        assert!(pastes.typed_signs(&line).shell);
        pastes.follow("", &line);
        assert_eq!(pastes.typed_signs(&line), only_typed);
    }
}
