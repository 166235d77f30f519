//! Shortening what a model is given. Half a key would escape redaction, so no cut falls in a word that could be one.

use super::refusal::Refusal;

/// Bytes of one result that a model is given.
pub const LARGEST_OUTPUT: usize = 32 << 10;
/// So that a text which a tool has clipped and annotated is not clipped again.
const ROOM_FOR_NOTES: usize = 1500;
/// A longer word is no key, and may be cut.
const LONGEST_KEY: usize = 250;

/// Whether a model is given all of it.
pub fn is_whole(text: &str) -> bool {
    text.len() <= LARGEST_OUTPUT + ROOM_FOR_NOTES
}

/// Keeps the start and the end of a long text, and says how much lay between.
pub fn clip(text: String) -> String {
    if is_whole(&text) {
        return text;
    }
    let head_end = text.floor_char_boundary(LARGEST_OUTPUT / 2);
    let tail_start = text.ceil_char_boundary(text.len() - LARGEST_OUTPUT / 2);
    join_clipped(&text[..head_end], tail_start - head_end, &text[tail_start..], None)
}

/// At most `bytes` of the text.
pub fn start_of(text: &str, bytes: usize) -> &str {
    if text.len() <= bytes { text } else { without_last_word(&text[..text.floor_char_boundary(bytes)]) }
}

/// About `bytes` of the line, around `position`. An ellipsis marks each cut.
pub fn excerpt(line: &str, position: usize, bytes: usize) -> String {
    let start = position.saturating_sub(bytes / 3).min(line.len().saturating_sub(bytes));
    let end = line.len() - without_first_word(&line[line.ceil_char_boundary(start + bytes)..]).len();
    let start = without_last_word(&line[..line.floor_char_boundary(start)]).len();
    let ellipsis = |is_cut| if is_cut { "…" } else { "" };
    [ellipsis(start > 0), &line[start..end], ellipsis(end < line.len())].concat()
}

/// `place` says where the rest can be read.
pub fn join_clipped(head: &str, left_out: usize, tail: &str, place: Option<String>) -> String {
    let whole = head.len() + left_out + tail.len();
    let head = without_last_word(head);
    let tail = without_first_word(tail);
    let left_out = whole - head.len() - tail.len();
    let place = place.map_or(String::new(), |place| format!("; {place}"));
    format!("{head}\n[output clipped: {left_out} bytes are left out here{place}]\n{tail}")
}

/// Whatever a tool has returned before fits one page.
pub fn page_of(text: &str, page: usize) -> Result<String, Refusal> {
    let pages = if is_whole(text) { 1 } else { text.len().div_ceil(LARGEST_OUTPUT) };
    if page > pages {
        return Err(Refusal::invalid_arguments(format!("there is no page {page}: the last is {pages}")));
    }
    if pages == 1 {
        return Ok(text.into());
    }
    let start_of = |page: usize| text.floor_char_boundary((page - 1) * LARGEST_OUTPUT);
    let next = if page < pages { format!("; read on with page {}", page + 1) } else { String::new() };
    Ok(format!("{}\n[page {page} of {pages}{next}]", &text[start_of(page)..start_of(page + 1)]))
}

fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn without_last_word(text: &str) -> &str {
    let rest = text.trim_end_matches(is_key_character);
    if text.len() - rest.len() <= LONGEST_KEY { rest } else { text }
}

fn without_first_word(text: &str) -> &str {
    let rest = text.trim_start_matches(is_key_character);
    if text.len() - rest.len() <= LONGEST_KEY { rest } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_shows_its_position_and_cuts_no_word() {
        let line = "one two three é four five six";
        let cases = [(0, 6, "one two…"), (14, 9, "…three é four…"), (27, 6, "…five six"), (27, 99, line)];
        for (position, bytes, expected) in cases {
            assert_eq!(excerpt(line, position, bytes), expected);
        }
    }
}
