//! Which lines of a file the text after `@@` stands for. No language is parsed: indentation shows where a block ends.

use std::borrow::Cow;
use std::ops::Range;

use unicode_normalization::UnicodeNormalization;

/// git cuts a heading at 80 bytes, and then back to a whole character that is not a space.
const SHORTEST_CUT_HEADING: usize = 72;
/// Words that go on with the block above, though they are not indented under it.
const CONTINUATIONS: [&str; 2] = ["where", "begin"];
const COMMENT_STARTS: [&str; 7] = ["# ", "//", "/*", "* ", "-- ", "; ", "<!--"];
const DEFINING_WORDS: [&str; 10] =
    ["def", "class", "fn", "func", "function", "impl", "struct", "pub", "async", "export"];
/// Besides a name, a definition can start with these, as `(function () {` and `.rule {` do.
const OPENING_SIGNS: [char; 6] = ['"', '\'', '(', '[', '.', '$'];

/// The blocks that a hunk's headings name.
pub struct IndentedBlocks {
    /// The lines that match the innermost heading.
    pub starts: Vec<usize>,
    is_inside: Vec<bool>,
}

impl IndentedBlocks {
    /// Looks for each heading inside the blocks of the one before. The error is the heading that no line matches.
    pub fn find<'a>(headings: &'a [String], lines: &[&str]) -> Result<Self, &'a str> {
        let mut blocks = Self { starts: Vec::new(), is_inside: vec![true; lines.len()] };
        for heading in headings {
            let within = || (0..lines.len()).filter(|index| blocks.is_inside[*index]);
            let wanted = composed(heading);
            let mut starts: Vec<usize> =
                within().filter(|index| is_whole_line(&wanted, &composed(lines[*index]))).collect();
            if starts.is_empty() {
                starts = within().filter(|index| holds_words(&composed(lines[*index]), &wanted)).collect();
                let is_code = |index: &usize| !is_comment(lines[*index]);
                if starts.iter().any(is_code) || looks_like_code(heading) && !is_comment(heading) {
                    starts.retain(is_code);
                }
            }
            if starts.is_empty() {
                return Err(heading);
            }
            let mut is_inside = vec![false; lines.len()];
            for start in &starts {
                is_inside[block_at(*start, lines)].fill(true);
            }
            blocks = Self { starts, is_inside };
        }
        Ok(blocks)
    }

    pub fn hold(&self, line: usize) -> bool {
        self.is_inside.get(line) == Some(&true)
    }

    /// Whether git would give this heading to a hunk at `start`: it takes the nearest earlier line that begins a name.
    pub fn head_git_hunk(&self, start: usize, lines: &[&str]) -> bool {
        let begins_name = |line: &&str| line.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == '$');
        lines[..start].iter().rposition(begins_name).is_some_and(|line| self.starts.binary_search(&line).is_ok())
    }

    /// The same for git's language drivers, which may name an inner block that has ended, but pass over none like it.
    pub fn may_head_driver_hunk(&self, start: usize, lines: &[&str]) -> bool {
        let Some(&heading) = self.starts.iter().rfind(|line| **line < start) else { return false };
        lines[heading + 1..start].iter().all(|line| first_token(line) != first_token(lines[heading]))
    }
}

fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}

fn is_whole_line(heading: &str, line: &str) -> bool {
    line.trim() == heading || heading.len() >= SHORTEST_CUT_HEADING && line.trim_start().starts_with(heading)
}

fn is_comment(line: &str) -> bool {
    COMMENT_STARTS.iter().any(|start| line.trim_start().starts_with(start))
}

/// As against a remark, such as "fix the return value".
pub fn looks_like_code(heading: &str) -> bool {
    heading.contains(['(', '{', '[', '=', '_'])
        || heading.ends_with(':')
        || DEFINING_WORDS.contains(&first_token(heading))
}

/// Whether a definition's first line goes on in the next, so that nothing can be put between them.
pub fn is_unfinished(start: usize, lines: &[&str]) -> bool {
    let line = lines[start];
    let opens_list = line.matches('(').count() > line.matches(')').count() && !line.ends_with('{');
    let is_continued = |next: &&str| next.trim() == "{" || CONTINUATIONS.contains(&first_token(next));
    opens_list || lines.get(start + 1).is_some_and(is_continued)
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// So that `get_user` is not found in `get_user_id`.
fn holds_words(line: &str, words: &str) -> bool {
    line.match_indices(words).any(|(start, _)| {
        let splits_first = words.starts_with(is_word_character) && line[..start].ends_with(is_word_character);
        let splits_last =
            words.ends_with(is_word_character) && line[start + words.len()..].starts_with(is_word_character);
        !splits_first && !splits_last
    })
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The word or the run of one sign that a line starts with, such as `def`, `##` or `[`.
fn first_token(line: &str) -> &str {
    let line = line.trim();
    let Some(first) = line.chars().next() else { return "" };
    let rest = if is_word_character(first) {
        line.trim_start_matches(is_word_character)
    } else {
        line.trim_start_matches(first)
    };
    &line[..line.len() - rest.len()]
}

/// Such as `public:` or a `goto` label.
fn is_label(line: &str) -> bool {
    line.trim().strip_suffix(':').is_some_and(|name| name.chars().all(is_word_character))
}

pub fn opens_block(start: usize, lines: &[&str]) -> bool {
    let next = lines[start + 1..].iter().find(|line| !line.trim().is_empty());
    next.is_some_and(|next| indent(next) > indent(lines[start]) || next.trim() == "{")
}

/// From a heading to the next line that begins something else at its level or further out.
fn block_at(start: usize, lines: &[&str]) -> Range<usize> {
    let heading = lines[start];
    let has_body = opens_block(start, lines);
    let begins_another = |index: &usize| {
        let line = lines[*index];
        if line.trim().is_empty() || indent(line) > indent(heading) {
            return false;
        }
        let token = first_token(line);
        let is_name = token.starts_with(is_word_character) || token.starts_with(OPENING_SIGNS) && line.trim() != token;
        let goes_on = CONTINUATIONS.contains(&token) || is_label(line) && !is_label(heading);
        let is_outside = has_body || indent(line) < indent(heading);
        is_peer(token, first_token(heading)) || is_outside && is_name && !goes_on && opens_block(*index, lines)
    };
    start..(start + 1..lines.len()).find(begins_another).unwrap_or(lines.len())
}

/// `[[b]]` ends the table `[a]`, and `# B` ends the section `## A`.
fn is_peer(token: &str, of_heading: &str) -> bool {
    let both_start_with = |sign: char| token.starts_with(sign) && of_heading.starts_with(sign);
    token == of_heading || both_start_with('[') || both_start_with('#') && token.len() < of_heading.len()
}
