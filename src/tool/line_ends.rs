//! A model writes plain line feeds, whatever the file had.

use std::collections::HashMap;

use crate::os::files::BYTE_ORDER_MARK;

/// `new`, with the line ends and the byte-order mark of `old`. A line that stays keeps its own end,
/// and a new one gets the commoner. Text that brings carriage returns of its own is left as it is.
pub fn like(old: &str, new: &str) -> String {
    let mut text = String::with_capacity(new.len());
    if old.starts_with(BYTE_ORDER_MARK) && !new.starts_with(BYTE_ORDER_MARK) {
        text.push_str(BYTE_ORDER_MARK);
    }
    if !old.contains("\r\n") || new.contains("\r\n") {
        return text + new;
    }
    let usual_end = if 2 * old.matches("\r\n").count() >= old.matches('\n').count() { "\r\n" } else { "\n" };
    let old_lines = old.trim_start_matches(BYTE_ORDER_MARK).split_inclusive('\n');
    let old_ends: HashMap<&str, &str> = old_lines.map(split_end).filter(|(_, end)| !end.is_empty()).collect();
    for (line, end) in new.split_inclusive('\n').map(split_end) {
        text.push_str(line);
        if !end.is_empty() {
            text.push_str(old_ends.get(line).unwrap_or(&usual_end));
        }
    }
    text
}

fn split_end(line: &str) -> (&str, &str) {
    let content = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
    line.split_at(content.len())
}
