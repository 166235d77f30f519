//! `@PATH` and `!COMMAND`. They act only where a person typed them, which only the line editor knows.

use anyhow::{Result, ensure};

use super::input::Input;
use super::lex;
use super::parse::parse;
use crate::session::Sigils;

/// From Thai on come the scripts whose words may touch a mention.
const FIRST_WITHOUT_SPACES: char = '\u{e00}';

/// The word after each `@`, with the place of that `@`. The word may be quoted or escaped as in a shell, and only the
/// files can tell how much of it is a name: not every language puts spaces between words.
pub fn mentions(text: &str) -> impl Iterator<Item = (usize, String)> {
    // As in an address, a path or a code span.
    let continues_word = |c: char| c.is_alphanumeric() && c < FIRST_WITHOUT_SPACES || "`/\\".contains(c);
    let places =
        memchr::memchr_iter(b'@', text.as_bytes()).filter(move |place| !text[..*place].ends_with(continues_word));
    places.map(|place| (place, name_at(&text[place + 1..]).0))
}

/// The name, and whether it runs to the end of `text`.
fn name_at(text: &str) -> (String, bool) {
    let quoted = text.lines().next().filter(|line| line.starts_with(['"', '\'']));
    if let Some((_, name)) = quoted.and_then(|line| lex::word(line).ok()) {
        return (name, false);
    }
    let mut name = String::new();
    let mut characters = text.chars();
    while let Some(c) = characters.next() {
        match c {
            '\\' => name.extend(characters.next()),
            _ if c.is_whitespace() => return (name, false),
            _ => name.push(c),
        }
    }
    (name, true)
}

/// The mention that `line` ends in: the place after its `@`, and the name so far.
pub fn open_mention(line: &str) -> Option<(usize, String)> {
    let (place, name) = mentions(line).last()?;
    name_at(&line[place + 1..]).1.then_some((place + 1, name))
}

pub fn starts_with_shell_sign(text: &str) -> bool {
    text.starts_with('!') || text.starts_with("\\!")
}

/// A line from the line editor.
pub fn parse_typed<'m>(line: &str, macros: impl IntoIterator<Item = &'m String>, sigils: &Sigils) -> Result<Input> {
    if let Some(command) = line.strip_prefix('!').filter(|_| sigils.shell) {
        let attaches = !command.starts_with('!');
        let command = command.strip_prefix('!').unwrap_or(command).trim();
        ensure!(!command.is_empty(), "write !COMMAND to run it and attach its output, or !!COMMAND only to run it");
        return Ok(Input::Shell { command: command.into(), attaches });
    }
    let line = line.strip_prefix('\\').filter(|rest| sigils.shell && rest.starts_with('!')).unwrap_or(line);
    parse(line, macros)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_starts_a_word() {
        let text = "@a.rs, (@b) me@c.d `@e` @\"f g\" @h\\ i\n@日本 看@j.py @'k l':2-3 x.com/@m josé@n.es";
        let names: Vec<_> = mentions(text).map(|(_, name)| name).collect();
        assert_eq!(names, ["a.rs,", "b)", "f g", "h i", "日本", "j.py", "k l:2-3"]);
        assert_eq!(open_mention("see @a\\ b"), Some((5, "a b".into())));
        assert_eq!(open_mention("see @a b"), None);
    }
}
