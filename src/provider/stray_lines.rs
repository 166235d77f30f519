//! The lines of a response that belong to no event. An event parser skips them, yet some servers put an error there:
//! llama.cpp has written `error: {…}`, and others break off with bare JSON.

use serde_json::Value;

use super::failure::Failure;

const FIELDS: [&[u8]; 5] = [b"data:", b":", b"event:", b"id:", b"retry:"];
/// Enough for any error object.
const MOST_KEPT: usize = 1 << 16;

#[derive(Default)]
pub struct StrayLines {
    kept: Vec<u8>,
    /// Where the unfinished line starts in `kept`.
    line_start: usize,
    is_in_field: bool,
}

impl StrayLines {
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) {
            self.extend_line(&bytes[..end]);
            if self.kept.len() > self.line_start {
                self.kept.push(b'\n');
            }
            self.line_start = self.kept.len();
            self.is_in_field = false;
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        if self.is_in_field {
            return;
        }
        let room = MOST_KEPT.saturating_sub(self.kept.len());
        self.kept.extend_from_slice(&bytes[..bytes.len().min(room)]);
        if FIELDS.iter().any(|field| self.open_line().starts_with(field)) {
            self.kept.truncate(self.line_start);
            self.is_in_field = true;
        }
    }

    fn open_line(&self) -> &[u8] {
        let line = &self.kept[self.line_start..];
        line.strip_prefix(crate::os::files::BYTE_ORDER_MARK.as_bytes()).unwrap_or(line)
    }

    /// Without a last line that was cut inside a field's name.
    pub fn text(&self) -> String {
        let is_cut_field = FIELDS.iter().any(|field| field.starts_with(self.open_line()));
        let kept = if is_cut_field { &self.kept[..self.line_start] } else { &self.kept };
        String::from_utf8_lossy(kept).trim().into()
    }

    pub fn error(&self) -> Option<Failure> {
        let text = self.text();
        if let Some(error) = text.lines().find_map(|line| line.strip_prefix("error:")) {
            return Some(Failure::reported_as_text(error.trim()));
        }
        let json = &text[text.find(['{', '['])?..];
        let mut values = serde_json::Deserializer::from_str(json).into_iter::<Value>().map_while(Result::ok);
        values.find_map(|value| Failure::found_in(&value))
    }
}
