//! Sessions that a program knows by keys of its own. Only a few of the idle ones stay open.

use std::rc::Rc;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::core::Core;
use super::desk::LONGEST_NAME;
use super::open_session::OpenSession;
use crate::protocol::Problem;
use crate::session::{Header, one_line};

const LONGEST_KEY: usize = 1024;
const MOST_IDLE: usize = 32;
/// Of the hash. A stranger may choose the key, and must not be able to find one that leads to another's session.
const ID_BYTES: usize = 10;

impl Core {
    /// The id follows from the project and the key, so there is no table of keys to lose.
    fn id_of_channel(&self, key: &str) -> String {
        let hash = Sha256::digest([self.project.paths.project_name().as_bytes(), b"\0", key.as_bytes()].concat());
        hash[..ID_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub(super) fn open_channel(self: &Rc<Self>, key: &str) -> Result<Rc<OpenSession>> {
        ensure!(!key.is_empty() && key.len() <= LONGEST_KEY, Problem::ChannelKeyUnfit(LONGEST_KEY));
        let id = self.id_of_channel(key);
        let session = match self.open_sessions().into_iter().find(|open| *open.id == *id) {
            Some(open) => open,
            None => self.add_channel(id, key)?,
        };
        session.last_use_as_channel.update(|last_use| last_use.map(|_| self.next_id()));
        self.close_idle_channels();
        Ok(session)
    }

    fn add_channel(self: &Rc<Self>, id: String, key: &str) -> Result<Rc<OpenSession>> {
        // Each channel at work holds its journal and a connection open.
        crate::files::allow_many_open();
        let session = if self.project.paths.journal(&id).exists() {
            self.load_stored(&id)?
        } else {
            let name = one_line(&format!("channel-{}", key.replace(char::is_control, " ")), LONGEST_NAME - 1);
            self.create(Header { id, ..self.new_header(&name, self.default_model()) }, None)
        };
        session.last_use_as_channel.set(Some(0));
        self.add(&session);
        Ok(session)
    }

    pub(super) fn close_idle_channels(self: &Rc<Self>) {
        // Without a journal, closing one would lose it.
        if self.options.no_save {
            return;
        }
        let is_idle_channel = |session: &&Rc<OpenSession>| {
            // A client, a job or a request that is at work in it holds a second reference.
            session.last_use_as_channel.get().is_some()
                && Rc::strong_count(session) == 1
                && session.shell.running_jobs() == 0
        };
        let mut idle: Vec<_> = self.desk.borrow().sessions.iter().filter(is_idle_channel).cloned().collect();
        idle.sort_by_key(|session| std::cmp::Reverse(session.last_use_as_channel.get()));
        for session in idle.iter().skip(MOST_IDLE) {
            if !session.is_used.get() || self.write_staged(session).is_ok() {
                session.close();
                self.remove(session, None);
            }
        }
    }
}
