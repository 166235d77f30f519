//! What the user was writing when they pressed the key for a side question.

use std::cell::Cell;
use std::rc::Rc;

use super::shared::SharedState;
use crate::protocol::{SessionId, SessionState};
use crate::session::FrameId;

#[derive(Default)]
pub struct Drafts(Vec<StashedDraft>);

struct StashedDraft {
    text: String,
    session: SessionId,
    frame: FrameId,
    /// Until the push has run or failed, the user has not left the frame.
    has_push_run: Rc<Cell<bool>>,
}

impl Drafts {
    /// Returns what to set once the push has run or failed.
    pub fn put_aside(&mut self, current: &SessionState, text: String) -> Rc<Cell<bool>> {
        let has_push_run = Rc::<Cell<bool>>::default();
        if !text.is_empty() {
            let session = current.id.clone();
            self.0.push(StashedDraft {
                text,
                session,
                frame: current.position.frame,
                has_push_run: has_push_run.clone(),
            });
        }
        has_push_run
    }

    /// Hands the editor the draft of the frame that the user is back in.
    pub fn give_back(&mut self, current: &SessionState, shared: &SharedState) {
        let is_due = |draft: &StashedDraft| {
            draft.has_push_run.get() && draft.session == current.id && draft.frame == current.position.frame
        };
        let Some(index) = self.0.iter().position(is_due) else { return };
        shared.update(|state| {
            if state.returned_draft.is_none() {
                state.returned_draft = Some(self.0.remove(index).text);
                state.must_restart_line = true;
            }
        });
    }
}
