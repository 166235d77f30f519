//! Keeps the desk's file in step with its open sessions.

use std::rc::Rc;

use super::core::{Core, DeskUse};
use crate::desk::address::{DeskAddress, DeskLock, Holder};
use crate::files::Stamp;
use crate::protocol::Notice;
use crate::store::desk::{self, StoredDesk};

#[derive(Default)]
pub struct DeskFile {
    /// Of a desk without a name, once it has been stored or brought back.
    pub id: Option<String>,
    /// Shows others that the desk of that id is in use.
    lock: Option<DeskLock>,
    /// What was last put in the file, and how that left it.
    stored: Option<StoredDesk>,
    stamp: Option<Stamp>,
    writes_under_way: usize,
}

impl Core {
    /// Unless nobody has used the desk. One without a name becomes the desk that `-c` brings back.
    pub(super) fn store_desk(self: &Rc<Self>) {
        let Some(desk) = self.desk_to_store() else { return };
        let paths = self.project.paths.clone();
        let mut file = self.desk_file.borrow_mut();
        // Another process in this project may have stored its desk since.
        let is_file_ours = || file.writes_under_way > 0 || desk.stamp(&paths) == file.stamp;
        if file.stored.as_ref() == Some(&desk) && is_file_ours() {
            return;
        }
        file.stored = Some(desk.clone());
        file.writes_under_way += 1;
        let written = self.storage.run(move || desk.write(&paths).map(|()| desk.stamp(&paths)));
        let core = self.clone();
        tokio::task::spawn_local(async move {
            match written.await {
                Ok(stamp) => core.desk_file.borrow_mut().stamp = stamp,
                Err(error) => {
                    core.desk_file.borrow_mut().stored = None;
                    core.notify_all(&core.last_current(), Notice::DeskNotStored(error.to_string()));
                }
            }
            core.desk_file.borrow_mut().writes_under_way -= 1;
            core.state_changed.notify_waiters();
        });
    }

    fn desk_to_store(&self) -> Option<StoredDesk> {
        let open = self.desk.borrow();
        let is_written = matches!(self.desk_use, DeskUse::ReadAndWrite | DeskUse::OwnProcess(_));
        if !is_written || self.options.no_save || open.is_opening {
            return None;
        }
        // A channel is opened again by its key.
        let sessions =
            Vec::from_iter(open.sessions.iter().filter(|session| session.last_use_as_channel.get().is_none()));
        let used = sessions.iter().filter(|session| session.is_used.get());
        let used: Vec<String> = used.map(|session| session.stored_id()).collect();
        if sessions.len() <= 1 && self.desk_file.borrow().stored.is_none() && used.is_empty() {
            return None;
        }
        let unseen =
            sessions.iter().filter_map(|session| Some((session.stored_id(), session.unseen.borrow().clone()?)));
        Some(StoredDesk {
            current: open.last_current.as_ref()?.stored_id(),
            name: self.own_name().map_or_else(|| self.claim_id(), Into::into),
            is_named: self.own_name().is_some(),
            sessions: sessions.iter().map(|open| open.read(|session| session.header.clone())).collect(),
            unseen: unseen.collect(),
            unheard: self.unheard.borrow().iter().map(|notice| notice.text.clone()).collect(),
            used,
        })
    }

    /// That of the desk which was brought back, unless another process has it.
    fn claim_id(&self) -> String {
        let paths = &self.project.paths;
        let file = &mut *self.desk_file.borrow_mut();
        let is_settled = file.lock.is_some() || file.stored.is_some();
        if let Some(id) = file.id.clone().filter(|_| is_settled) {
            return id;
        }
        let lock = |id: &str| DeskAddress::of(paths, id).lock(Holder::Terminal).ok().flatten();
        if let Some(earlier) = file.id.clone().filter(|id| !StoredDesk::is_named(paths, id)) {
            file.lock = lock(&earlier);
            if file.lock.is_some() {
                return earlier;
            }
        }
        let id = desk::new_id();
        // A folder that takes no lock takes no desk's file either, and that is reported.
        file.lock = lock(&id);
        file.id.insert(id).clone()
    }

    pub(super) async fn desk_stored(&self) {
        self.until(|| self.desk_file.borrow().writes_under_way == 0).await;
    }

    pub(super) fn free_desk_id(&self) {
        self.desk_file.borrow_mut().lock = None;
    }
}
