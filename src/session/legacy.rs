//! What only format 1 recorded, in today's terms. Later formats only add to format 2, so it needs nothing here.

use super::{DigressionKind, FileEdit, FileWrite, Frame, NodeId, Retained, Session};

impl Session {
    /// It holds both versions of the file whole.
    pub(super) fn add_edit_of_format_1(&mut self, write: &FileWrite) {
        self.add_edit(FileEdit::without_context(write).into());
    }

    /// It was said in its parent's frame, and gets none of its own.
    pub(super) fn list_aside_of_format_1(&mut self, head: NodeId) {
        let frame = Frame { head: Some(head), retained: Vec::new(), ..self.top().clone() };
        self.add_entry(self.first_entry(frame, DigressionKind::Aside));
    }

    /// A pop of format 1 says only where the parent's head goes.
    pub(super) fn retain_as_format_1(&mut self, head: Option<NodeId>) {
        let gained = self.tree.ancestry(head).take_while(|node| Some(node.id) != self.head());
        let covers: Vec<NodeId> = gained.map(|node| node.origin).collect();
        if !covers.is_empty() {
            self.note_retained(Retained { retain: None, count: covers.len(), covers }.into());
        }
    }
}
