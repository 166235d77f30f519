//! A request's bytes. They share the history's text, so sending it does not double its memory.

use std::sync::Arc;

use serde::Serialize;

use crate::session::Text;

/// A request is copied for sending this much at a time.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Payload {
    /// Everything but the messages' text.
    skeleton: Vec<u8>,
    /// Each text, with its place in the skeleton.
    texts: Vec<(usize, Text)>,
}

impl Payload {
    pub(super) fn push_raw(&mut self, punctuation: &str) {
        self.skeleton.extend(punctuation.as_bytes());
    }

    pub(super) fn push_value(&mut self, value: &impl Serialize) {
        serde_json::to_writer(&mut self.skeleton, value).expect("a request has a JSON form");
    }

    pub(super) fn push_text(&mut self, text: &Text) {
        self.push_raw("\"\"");
        self.texts.push((self.skeleton.len() - 1, text.clone()));
    }

    /// The skeleton up to text number `index`, and that text.
    fn piece(&self, index: usize) -> [&[u8]; 2] {
        let start = index.checked_sub(1).map_or(0, |before| self.texts[before].0);
        let (end, text) = self.texts.get(index).map_or((self.skeleton.len(), ""), |(end, text)| (*end, text.escaped()));
        [&self.skeleton[start..end], text.as_bytes()]
    }

    fn pieces(&self) -> impl Iterator<Item = &[u8]> {
        (0..=self.texts.len()).flat_map(|index| self.piece(index))
    }

    pub fn size(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }

    pub fn digest(&self) -> String {
        crate::os::files::digest(self.pieces())
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces().collect::<Vec<_>>().concat()
    }

    pub fn chunks(self: Arc<Self>) -> impl Iterator<Item = Vec<u8>> {
        let mut indices = 0..=self.texts.len();
        std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            while chunk.len() < CHUNK_BYTES
                && let Some(index) = indices.next()
            {
                for piece in self.piece(index) {
                    chunk.extend_from_slice(piece);
                }
            }
            Some(chunk).filter(|chunk| !chunk.is_empty())
        })
    }
}
