//! Who is in which session, on this desk and on others.

use std::rc::Rc;

use super::client::Client;
use super::core::Core;
use super::open_session::OpenSession;
use crate::desk::local;
use crate::protocol::{DeskStatus, Problem, SessionPresence};

impl Core {
    /// A client whose link has broken is not present, though it may come back.
    pub(super) fn set_present(self: &Rc<Self>, client: &Client, is_present: bool) {
        client.is_present.set(is_present);
        let session = client.current();
        if is_present {
            self.tell_unheard(client);
            self.note_arrival(client, &session);
        } else if client.is_on_other_machine.get() {
            self.note_broken_link(client, &session);
        }
        self.note_departure(&session);
        self.close_questions_nobody_can_answer();
        self.state_changed.notify_waiters();
    }

    pub(super) fn viewers(&self, session: &OpenSession) -> Vec<Rc<Client>> {
        self.clients.borrow().iter().filter(|client| client.is_viewing(session)).cloned().collect()
    }

    pub(super) fn desk_status(&self) -> DeskStatus {
        let presence = |session: &Rc<OpenSession>| SessionPresence {
            id: session.stored_id(),
            name: session.name().to_string(),
            is_running: session.is_at_work(),
            is_waiting: self.has_question(session),
            viewers: self.viewers(session).len(),
        };
        DeskStatus {
            name: self.own_name().unwrap_or_default().into(),
            project: self.project.paths.project_name(),
            folder: self.project.paths.cwd.to_string_lossy().into(),
            sessions: self.open_sessions().iter().map(presence).collect(),
        }
    }

    /// Of every project.
    pub(super) async fn other_desks(&self) -> Vec<DeskStatus> {
        let project = self.project.paths.project_name();
        let mut desks = local::running(&self.project.paths).await;
        desks.retain(|desk| desk.project != project || self.own_name() != Some(&desk.name));
        desks
    }

    /// If the error is about a session that another desk holds, it then names that desk.
    pub(crate) async fn naming_holder(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(Problem::HeldElsewhere { id }) = error.downcast_ref() else { return error };
        let holds_it = |desk: &DeskStatus| desk.sessions.iter().any(|session| session.id == *id);
        let Some(holder) = self.other_desks().await.into_iter().find(holds_it) else { return error };
        let project = Some(holder.project).filter(|project| *project != self.project.paths.project_name());
        Problem::HeldByDesk { id: id.clone(), desk: holder.name, project }.into()
    }
}
