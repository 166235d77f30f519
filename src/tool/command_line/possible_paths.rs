//! The words of a command or of its output, some of which may be paths.

/// Each costs a look at the disk.
const MOST_POSSIBLE_PATHS: usize = 2000;

pub fn possible_paths(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || "\"'`:;,=()<>|&‘’".contains(c);
    text.split(is_separator).filter(|word| !word.is_empty()).take(MOST_POSSIBLE_PATHS)
}
