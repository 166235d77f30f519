//! A file that is edited keeps its encoding: UTF-8, or UTF-16 if its byte-order mark says so.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub fn of(bytes: &[u8]) -> &'static Encoding {
    Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding)
}

/// With its byte-order mark. `None` if the bytes are no text.
pub fn text_of(bytes: &[u8]) -> Option<Cow<'_, str>> {
    of(bytes).decode_without_bom_handling_and_without_replacement(bytes)
}

pub fn bytes_of<'a>(text: &'a str, encoding: &Encoding) -> Cow<'a, [u8]> {
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.as_bytes().into()
    }
}
