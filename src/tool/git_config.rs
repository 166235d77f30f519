//! Reading git's config files, where asking git itself would take too long.

use std::path::Path;

use crate::os::files::{self, MIB};

/// The values of a key, in whichever section of one file.
pub fn values_in(config: &Path, key: &str) -> Vec<String> {
    let bytes = files::read(config, MIB).unwrap_or_default();
    values_of(&String::from_utf8_lossy(&bytes), key)
}

fn values_of(text: &str, key: &str) -> Vec<String> {
    let joined = text.replace("\r\n", "\n").replace("\\\n", "");
    let mut values = Vec::new();
    for line in joined.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        // A setting may follow its section's name on one line.
        let is_key = |before: &str| before.rsplit(']').next().unwrap_or_default().trim().eq_ignore_ascii_case(key);
        let equals = line.match_indices('=').map(|(index, _)| index).find(|index| is_key(&line[..*index]));
        values.extend(equals.map(|index| unquoted(&line[index + 1..])));
    }
    values
}

fn unquoted(written: &str) -> String {
    let mut value = String::new();
    let mut length_without_spaces = 0;
    let mut is_in_quotes = false;
    let mut characters = written.trim_start().chars();
    while let Some(c) = characters.next() {
        match c {
            '#' | ';' if !is_in_quotes => break,
            '"' => is_in_quotes = !is_in_quotes,
            '\\' => value.extend(characters.next()),
            _ => value.push(c),
        }
        if is_in_quotes || !c.is_whitespace() {
            length_without_spaces = value.len();
        }
    }
    value.truncate(length_without_spaces);
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_read_as_git_reads_it() {
        let cases = [
            "[core]\n\thooksPath = my hooks # shared\r\n",
            "[core] HOOKSPATH=\"my hooks\" ; why",
            "[includeIf \"a=b\"] hooksPath = my\\\n hooks",
            "# hooksPath = other\nhooksPath = \"my\" hooks  ",
        ];
        for text in cases {
            assert_eq!(values_of(text, "hooksPath"), ["my hooks"], "{text}");
        }
        assert_eq!(values_of("path = \"a]#\\\"b\"", "path"), ["a]#\"b"]);
    }
}
