//! Which `@` and `!` in the line came from their own keys. Any other, however it got there, is only text.

use std::collections::HashMap;

use crate::command::{self, starts_with_shell_sign};
use crate::session::Sigils;

/// What the latest key does to the line.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum EditCause {
    Sigil(char),
    Paste,
    #[default]
    Other,
}

#[derive(Clone, Default)]
struct Origins {
    /// The places of the typed sigils, in bytes.
    typed: Vec<usize>,
    /// Such a line is no command if it has several lines.
    began_with_paste: bool,
}

#[derive(Default)]
pub struct SigilTracker {
    pub cause: EditCause,
    line: String,
    cursor: usize,
    origins: Origins,
    /// For the lines that can come back, by recall, by undo or as a draft.
    of_earlier_lines: HashMap<String, Origins>,
}

fn place_of_shell_sign(line: &str) -> Option<usize> {
    starts_with_shell_sign(line).then(|| line.find('!'))?
}

fn common_length(one: impl Iterator<Item = u8>, other: impl Iterator<Item = u8>) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}

impl SigilTracker {
    /// Call it after every change of the line or of its cursor.
    pub fn follow(&mut self, line: &str, cursor: usize) {
        if self.line != line {
            self.take_change(line, cursor);
            line.clone_into(&mut self.line);
        }
        self.cursor = cursor;
    }

    fn take_change(&mut self, line: &str, cursor: usize) {
        let cause = std::mem::take(&mut self.cause);
        // An edit starts no later than the cursor, which tells equal texts apart.
        let start = common_length(self.line.bytes(), line.bytes()).min(self.cursor).min(cursor);
        let kept_end = common_length(self.line.bytes().skip(start).rev(), line.bytes().skip(start).rev());
        let old_end = self.line.len() - kept_end;
        let new_end = line.len() - kept_end;
        let is_one_key = old_end == start && line.get(start..new_end).is_some_and(|added| added.chars().count() == 1)
            || new_end == start && self.line.get(start..old_end).is_some_and(|removed| removed.chars().count() == 1);
        if !is_one_key {
            self.remember();
            if let Some(earlier) = self.of_earlier_lines.get(line).filter(|_| cause != EditCause::Paste) {
                self.origins = earlier.clone();
                return;
            }
        }
        self.origins.typed.retain(|place| !(start..old_end).contains(place));
        for place in self.origins.typed.iter_mut().filter(|place| **place >= old_end) {
            *place = *place - old_end + new_end;
        }
        if matches!(cause, EditCause::Sigil(sign) if is_one_key && line[start..new_end].starts_with(sign)) {
            self.origins.typed.push(start);
        }
        if self.line.is_empty() || line.is_empty() {
            self.origins.began_with_paste = cause == EditCause::Paste;
        }
    }

    fn remember(&mut self) {
        let has_signs = starts_with_shell_sign(&self.line) || command::mentions(&self.line).next().is_some();
        if has_signs || self.origins.began_with_paste {
            self.of_earlier_lines.insert(self.line.clone(), self.origins.clone());
        }
    }

    pub fn typed(&self) -> Sigils {
        let is_typed = |place: usize| self.origins.typed.contains(&place);
        let shell = place_of_shell_sign(&self.line).is_some_and(is_typed);
        let is_for_shell = shell && self.line.starts_with('!');
        let mentions = command::mentions(&self.line).filter(|(place, name)| is_typed(*place) && !name.is_empty());
        Sigils { shell, mentions: mentions.filter(|_| !is_for_shell).map(|(_, name)| name).collect() }
    }

    pub fn began_with_paste(&self) -> bool {
        self.origins.began_with_paste
    }

    /// For a line that has changed out of sight, as in the user's editor. Only the sigils that were `typed` before still act.
    pub fn replace_line(&mut self, line: &str, typed: &Sigils) {
        let mentions = command::mentions(line).filter(|(_, name)| typed.mentions.contains(name));
        self.origins.typed = mentions.map(|(place, _)| place).collect();
        self.origins.typed.extend(place_of_shell_sign(line).filter(|_| typed.shell));
        self.line = line.into();
        self.cursor = line.len();
    }

    pub fn end_line(&mut self) {
        self.remember();
        *self = Self { of_earlier_lines: std::mem::take(&mut self.of_earlier_lines), ..Self::default() };
    }

    /// For a line from an earlier run.
    pub fn learn(&mut self, line: &str, typed: &Sigils) {
        let mut earlier = Self::default();
        earlier.replace_line(line, typed);
        earlier.remember();
        self.of_earlier_lines.extend(earlier.of_earlier_lines);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl SigilTracker {
        fn insert(&mut self, place: usize, text: &str, cause: EditCause) {
            let mut line = self.line.clone();
            self.follow(&line, place);
            line.insert_str(place, text);
            self.cause = cause;
            self.follow(&line, place + text.len());
        }

        fn press(&mut self, keys: &str) {
            for key in keys.chars() {
                let cause = if "@!".contains(key) { EditCause::Sigil(key) } else { EditCause::Other };
                self.insert(self.line.len(), &key.to_string(), cause);
            }
        }
    }

    #[test]
    fn a_typed_sign_keeps_its_place_among_pasted_ones() {
        let mut sigils = SigilTracker::default();
        sigils.press("@a é");
        sigils.insert(0, "@b ", EditCause::Paste);
        sigils.insert(sigils.line.len(), " @", EditCause::Paste);
        sigils.press("c @d");
        assert_eq!(sigils.line, "@b @a é @c @d");
        assert_eq!(sigils.typed().mentions, ["a", "d"]);
    }

    #[test]
    fn a_line_that_comes_back_has_the_signs_that_it_had() {
        for cause in [EditCause::Paste, EditCause::Sigil('!')] {
            let mut sigils = SigilTracker::default();
            sigils.learn("!other", &Sigils { shell: true, mentions: Vec::new() });
            sigils.insert(0, "!", cause);
            sigils.press("ls");
            for between in ["!other", ""] {
                sigils.follow(between, between.len());
                assert_eq!(sigils.typed().shell, !between.is_empty());
                sigils.follow("!ls", 3);
                assert_eq!(sigils.typed().shell, cause != EditCause::Paste, "after `{between}`");
            }
        }
    }

    #[test]
    fn a_pasted_sign_does_not_act_by_moving_to_the_start() {
        let mut sigils = SigilTracker::default();
        sigils.insert(0, " !ls", EditCause::Paste);
        sigils.follow(" !ls", 0);
        sigils.follow("!ls", 0);
        assert!(!sigils.typed().shell);
    }
}
