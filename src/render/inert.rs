//! Keeps text from acting on a terminal.

use std::borrow::Cow;

fn is_active(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON that is safe for a terminal, and means the same.
pub fn json(value: &impl serde::Serialize) -> String {
    escape_active(&serde_json::to_string(value).expect("it has a JSON form")).into_owned()
}

/// JSON escapes only some of the characters that a terminal obeys.
pub fn escape_active(json: &str) -> Cow<'_, str> {
    if json.is_ascii() && !json.contains('\x7f') || !json.contains(is_active) {
        return json.into();
    }
    let mut escaped = String::new();
    for c in json.chars() {
        if is_active(c) {
            escaped += &format!("\\u{:04x}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Makes text safe for a terminal: a control character becomes its picture, one character at a
/// time, so that no way of cutting a stream can smuggle an escape through.
pub fn inert(text: &str) -> Cow<'_, str> {
    // The first bytes of the active characters. Without branches, so that it compiles to vector code.
    let is_suspect =
        |byte: u8| (byte < b' ') & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xc2) | (byte == 0xe2);
    if !text.bytes().fold(false, |any, byte| any | is_suspect(byte)) || !text.contains(is_active) {
        return text.into();
    }
    let picture = |c: char| match c {
        _ if !is_active(c) => Some(c),
        '\r' => None,
        ..' ' => char::from_u32(0x2400 + c as u32),
        _ => Some('\u{fffd}'),
    };
    text.chars().filter_map(picture).collect::<String>().into()
}

/// Inert text for a place that has only one row.
pub fn inert_row(text: &str) -> String {
    inert(text).replace(['\n', '\t'], " ")
}
