//! Opening, closing and moving between sessions.

use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};

use super::Context;
use crate::command::Desk;
use crate::engine::{Answer, Question, Seat};
use crate::render::listing;
use crate::store::{Durability, Purpose};
use crate::words;

impl Context {
    pub(super) async fn desk(&self, command: Desk) -> Result<()> {
        let engine = &self.engine;
        match command {
            Desk::List => self.list_open(),
            Desk::Id => self.print(self.seat.stored_id()),
            Desk::Info => {
                let context = engine.status(&self.seat).context;
                self.print(self.read(|session| listing::details(session, self.seat.path(), Some(context))));
            }
            Desk::New { name, model, worktree } => {
                engine.check_name(&name)?;
                let mut header = engine
                    .header(&name, model.map_or(Ok(engine.default_model.clone()), |typed| self.model_name(&typed))?);
                if worktree {
                    ensure!(!engine.options.no_save, "a worktree is written to disk, and --no-save is on");
                    let (folder, branch) = engine.project.create_worktree(&name, &header.id).await?;
                    self.print(format!("Its worktree is {folder}, on the branch {branch}."));
                    header.worktree = Some(folder);
                }
                let seat = engine.create(header, None);
                if worktree {
                    engine.commit(&seat, None, Vec::new())?;
                }
                engine.add(&seat);
                self.arrive(&seat, "New session");
                engine.forewarn(&seat);
            }
            Desk::Goto(name) => match engine.find_seat(&name) {
                Some(seat) => {
                    self.arrive(&seat, "Now in");
                    if !seat.is_busy() {
                        engine.offer_queue(&seat);
                    }
                }
                None => self.resume(&self.stored_here(&name)?)?,
            },
            Desk::Close(name) => {
                let seat = name.map_or(Ok(self.seat.clone()), |name| engine.seat(&name))?;
                seat.ensure_idle()?;
                if seat.is_used() {
                    let saved = engine.flush(&seat, Durability::Synced);
                    saved.with_context(|| format!("{} stays open", seat.name()))?;
                }
                seat.let_go();
                self.leave(&seat, "Closed");
            }
            Desk::Delete { name, force } => self.delete_session(name, force).await?,
        }
        Ok(())
    }

    fn go_to(&self, seat: &Rc<Seat>) {
        self.engine.go_to(seat);
        self.done.borrow_mut().moved_to = Some(seat.clone());
    }

    pub(super) fn arrive(&self, seat: &Rc<Seat>, lead: &str) {
        self.print(format!("{lead} {}.", self.engine.describe(seat)));
        self.go_to(seat);
    }

    pub(super) fn resume(&self, id: &str) -> Result<()> {
        let seat = self.engine.open_stored(id)?;
        self.go_to(&seat);
        self.engine.greet(&seat);
        Ok(())
    }

    /// The id of this project's last stored session of that name.
    pub(super) fn stored_here(&self, name: &str) -> Result<String> {
        let stored = self.engine.library.list(false)?;
        stored.iter().find(|entry| entry.name == name).map(|entry| entry.id.clone()).with_context(|| {
            let open = self.engine.seats().into_iter().map(|seat| seat.name().to_string());
            let names: std::collections::BTreeSet<_> =
                open.chain(stored.iter().take(20).map(|entry| entry.name.clone())).collect();
            format!("{} (/session new starts one)", words::unknown("session", name, names))
        })
    }

    fn leave(&self, seat: &Rc<Seat>, verb: &str) {
        self.engine.close(seat);
        self.done.borrow_mut().moved_to = Rc::ptr_eq(seat, &self.seat).then(|| self.engine.current());
        let worktree = seat
            .read(|session| session.header.worktree.clone())
            .map_or(String::new(), |folder| format!(" Its worktree stays in {folder}."));
        let now = self.engine.current();
        let which = if now.is_used() { "" } else { "the empty session " };
        self.print(format!("{verb} {}.{worktree} Now in {which}{}.", seat.name(), now.name()));
    }

    async fn delete_session(&self, name: Option<String>, force: bool) -> Result<()> {
        let engine = &self.engine;
        let id = match &name {
            None => self.seat.stored_id(),
            Some(name) => engine
                .find_seat(name)
                .map_or_else(|| engine.library.find(name, Purpose::Delete), |seat| Ok(seat.stored_id()))?,
        };
        engine.find_seat(&id).iter().try_for_each(|seat| seat.ensure_idle())?;
        let label = format!("{} ({id})", name.unwrap_or_else(|| self.seat.name().to_string()));
        if !force {
            match engine
                .ask(&self.seat, None, Question { text: format!("Erase {label} for good?"), ..Question::default() })
                .await
            {
                None => bail!("deleting {label} needs a confirmation, and there is nobody to ask; add force=yes"),
                Some(Answer::Deny) => {
                    self.print("Nothing was deleted.");
                    return Ok(());
                }
                Some(_) => {}
            }
        }
        ensure!(!engine.options.no_save, "--no-save is on, so nothing on disk is changed");
        engine.deletions.update(|count| count + 1);
        let Some(seat) = engine.find_seat(&id) else {
            return engine.library.delete(&id).map(|()| self.print(format!("Deleted {label}.")));
        };
        seat.ensure_idle()?;
        seat.let_go();
        self.leave(&seat, "Deleted");
        engine.library.delete(&id)
    }

    fn list_open(&self) {
        let current = self.engine.current();
        let row = |seat: &Rc<Seat>| {
            let mark = if Rc::ptr_eq(seat, &current) { '*' } else { ' ' };
            seat.read(|session| {
                let queued =
                    if session.queue.is_empty() { String::new() } else { format!(", {} queued", session.queue.len()) };
                let depth = format!("depth {}", session.top().depth);
                [
                    format!("{mark} {}", seat.name()),
                    session.settings().model.to_string(),
                    depth,
                    words::count(session.exchanges(), "exchange"),
                    seat.state().name().to_owned() + &queued,
                ]
            })
        };
        self.print(words::columns(self.engine.seats().iter().map(row)));
    }
}
