//! What only formats 1 and 2 recorded, in today's terms.

use std::sync::Arc;

use super::{DigressionKind, FileEdit, FileRecord, FileWrite, Frame, NodeId, Retained, Session};

impl Session {
    /// It holds both versions of the file whole.
    pub(super) fn add_edit_of_format_1(&mut self, write: &FileWrite) {
        self.add_edit_of_format_2(FileEdit::between(write).into());
    }

    pub(super) fn add_edit_of_format_2(&mut self, edit: Arc<FileEdit>) {
        self.add_files(FileRecord { root: edit.root.clone(), edit: Some(edit), ..FileRecord::default() }.into());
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
