//! Tells the other terminals in a session what a command has changed under them.

use std::rc::Rc;

use anyhow::Result;

use super::run::CommandRun;
use crate::command::{Command, Stack};
use crate::protocol::{EventKind, Notice};
use crate::session::Session;

impl CommandRun {
    pub(super) async fn dispatch_in_sight_of_others(&self, command: Command) -> Result<()> {
        let session = self.session();
        let mut others = self.core.viewers(&session);
        others.retain(|other| !Rc::ptr_eq(other, &self.client));
        if others.is_empty() {
            return self.dispatch(command).await;
        }
        let state = || (session.read(Session::record_count), session.permission_mode(), session.is_closed.get());
        let before = state();
        let earlier_outputs = self.outputs.borrow().len();
        // Its turn shows no prompt.
        let aside = if let Command::Stack(Stack::Aside { text, .. }) = &command {
            Some(format!("/aside {text}"))
        } else {
            None
        };
        self.dispatch(command).await?;

        let mut said = Vec::from_iter(aside.map(EventKind::Started));
        said.extend(self.outputs.borrow()[earlier_outputs..].iter().cloned().map(EventKind::Output));
        if state() == before || said.is_empty() {
            return Ok(());
        }
        said.insert(0, Notice::FromOtherClient.into());
        for other in others {
            let events = said.iter().map(|kind| (other.clone(), (session.clone(), None, kind.clone())));
            self.for_others.borrow_mut().extend(events);
        }
        Ok(())
    }
}
