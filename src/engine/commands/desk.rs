//! Opening, closing and moving between sessions.

use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::run::CommandRun;
use crate::command::Desk;
use crate::engine::open_session::{OpenSession, Update};
use crate::engine::saving::text_not_saved;
use crate::protocol::{Answer, Arrival, During, EventKind, Named, Output, Problem, SessionDetails, Topic};
use crate::store::Purpose;

const UNNAMED: &str = "chat";
/// How many of the stored sessions an unknown name is compared with.
const MOST_SUGGESTED: usize = 20;

impl CommandRun {
    pub(super) async fn desk(&self, command: Desk) -> Result<()> {
        let session = self.session();
        match command {
            Desk::List => self.list_sessions().await,
            Desk::Id => self.print(Output::SessionId(session.stored_id())),
            Desk::Info => {
                let journal = session.journal_path().map(|path| path.display().to_string());
                let context = self.core.context_on_top(&session);
                self.print(Output::Details(self.read(|stored| SessionDetails::of(stored, journal, context)).into()));
            }
            Desk::New { name, model, agent, worktree } => self.new_session(name, model, agent, worktree).await?,
            Desk::Goto(name) => self.goto(&name).await?,
            Desk::Close(None) => self.close(&session).await?,
            Desk::Close(Some(name)) => self.close(&self.core.open_session(&name)?).await?,
            Desk::Delete { name, force } => self.delete_session(name, force).await?,
        }
        Ok(())
    }

    async fn list_sessions(&self) {
        self.print(Output::OpenSessions(self.core.states(&self.client)));
        let mut others = self.core.other_desks().await;
        others.retain(|desk| desk.project == self.core.project.paths.project_name());
        if !others.is_empty() {
            self.print(Output::OtherDesks(others));
        }
    }

    async fn new_session(
        &self,
        name: Option<String>,
        model: Option<String>,
        agent: Option<String>,
        has_worktree: bool,
    ) -> Result<()> {
        let core = &self.core;
        let name = &name.unwrap_or_else(|| core.free_name(UNNAMED, None));
        core.check_name(name)?;
        let mut settings = core.settings_of_new_session(agent.as_deref())?;
        if let Some(typed) = model {
            settings.model = self.model_name(&typed)?;
        }
        let mut header = core.new_header(name, settings.model.clone());
        if has_worktree {
            ensure!(!core.options.no_save, Problem::NoSaveIsOn);
            let (folder, branch) = core.project.create_worktree(name, &header.id).await?;
            header.worktree = Some(folder.clone());
            self.print(Output::WorktreeMade { folder, branch });
        }
        // The desk's file keeps only the header of a session that has no journal.
        let needs_journal = has_worktree || settings.agent.is_some();
        let session = core.create(header, Some(settings));
        if needs_journal {
            core.commit(&session, Update::default())?;
        }
        core.add(&session);
        self.arrive(&session, Arrival::New);
        self.warn_of_obstacles();
        Ok(())
    }

    async fn goto(&self, name: &str) -> Result<()> {
        let Some(session) = self.core.find_open(name) else {
            return self.resume(&self.stored_id_here(name).await?).await;
        };
        self.return_to(&session);
        Ok(())
    }

    pub(super) fn return_to(&self, session: &Rc<OpenSession>) {
        let missed = session.missed();
        self.arrive(session, Arrival::Existing);
        if session.job_in_view().is_none() {
            if self.client.abilities.is_person {
                self.tell(missed.unwrap_or_else(|| EventKind::LastExchange(session.last_exchanges(1))));
            }
            self.tell_each(session.queue_notice());
        }
    }

    pub(super) fn arrive(&self, session: &Rc<OpenSession>, how: Arrival) {
        self.print(Output::Arrived { how, position: session.position() });
        self.go_to(session);
    }

    pub(super) async fn resume(&self, id: &str) -> Result<()> {
        let session = match self.core.open_stored(id) {
            Ok(session) => session,
            Err(error) => return self.offer_holding_desk(self.core.naming_holder(error).await),
        };
        let missed = session.missed().filter(|_| self.client.abilities.is_person);
        self.go_to(&session);
        self.tell_each(session.greeting(missed));
        Ok(())
    }

    /// Gives the error back unless it is about a session that a person can go on with at another desk.
    fn offer_holding_desk(&self, error: anyhow::Error) -> Result<()> {
        let Some(Problem::HeldByDesk { id, desk, project: None }) = error.downcast_ref() else { return Err(error) };
        if !self.client.abilities.is_person || self.core.options.no_save {
            return Err(error);
        }
        let going = EventKind::GoingToDesk { desk: desk.clone(), session: id.clone() };
        let core = self.core.clone();
        let client = self.client.clone();
        let session = self.session();
        let interrupts = core.own_name().is_none() && core.loaded_sessions().iter().any(|open| open.is_at_work());
        let topic = Topic::JoinDesk { desk: desk.clone(), interrupts };
        tokio::task::spawn_local(async move {
            if core.ask(&session, None, topic).await == Some(Answer::Once) && core.may_quit(&client).await {
                client.is_leaving.set(true);
                core.tell(&client, &session, None, going);
                core.tell(&client, &session, None, EventKind::Leaving);
            }
        });
        Ok(())
    }

    /// The id of this project's last stored session of that name.
    pub(super) async fn stored_id_here(&self, name: &str) -> Result<String> {
        let stored = self.core.stored(false).await?;
        if let Some(found) = stored.iter().find(|session| session.name == name) {
            return Ok(found.id.clone());
        }
        let mut names: BTreeSet<String> = stored.into_iter().take(MOST_SUGGESTED).map(|session| session.name).collect();
        names.extend(self.core.open_sessions().iter().map(|session| session.name().to_string()));
        bail!(Problem::unknown(Named::Session, name, names))
    }

    async fn close(&self, session: &Rc<OpenSession>) -> Result<()> {
        session.ensure_idle()?;
        if session.is_used.get() {
            let saved = self.core.save(session).await;
            saved.map_err(|failure| text_not_saved(session, failure)).context(During::Close(session.name()))?;
        }
        self.take_off_desk(session, false)
    }

    fn take_off_desk(&self, session: &Rc<OpenSession>, is_deleted: bool) -> Result<()> {
        // Another client may have started something during a wait.
        session.ensure_idle()?;
        session.close();
        self.core.remove(session, None);
        let now_in = self.client.current();
        if Rc::ptr_eq(session, &self.session()) {
            self.go_on_in(&now_in);
        }
        self.print(Output::Left {
            name: session.name(),
            is_deleted,
            worktree: session.read(|session| session.header.worktree.clone()),
            now_in: now_in.name(),
            is_now_in_empty: !now_in.is_used.get(),
        });
        Ok(())
    }

    async fn delete_session(&self, name: Option<String>, is_forced: bool) -> Result<()> {
        let core = &self.core;
        let id = self.id_to_delete(name.clone()).await?;
        let name = name.unwrap_or_else(|| self.session().name().to_string());
        if let Some(open) = core.find_open(&id) {
            open.ensure_idle()?;
        }
        if !is_forced && !self.confirm_deletion(&name, &id).await? {
            self.print(Output::NothingDeleted);
            return Ok(());
        }
        ensure!(!core.options.no_save, Problem::NoSaveIsOn);
        let open = core.find_open(&id);
        if let Some(open) = &open {
            // A sync holds the journal's lock.
            core.synced(open).await.ok();
            self.take_off_desk(open, true)?;
        }
        let erased = id.clone();
        core.with_library(move |library| library.delete(&erased)).await?;
        core.broadcast(&self.session(), None, EventKind::Erased);
        if open.is_none() {
            self.print(Output::Deleted { name, id });
        }
        Ok(())
    }

    async fn id_to_delete(&self, name: Option<String>) -> Result<String> {
        let Some(name) = name else { return Ok(self.session().stored_id()) };
        match self.core.find_open(&name) {
            Some(open) => Ok(open.stored_id()),
            None => self.core.with_library(move |library| library.find(&name, Purpose::Delete)).await,
        }
    }

    async fn confirm_deletion(&self, name: &str, id: &str) -> Result<bool> {
        let topic = Topic::Delete { name: name.into(), id: id.into() };
        let answer =
            if self.client.can_answer.get() { self.core.ask(&self.session(), None, topic).await } else { None };
        Ok(answer.ok_or(Problem::NobodyToConfirm { name: name.into(), id: id.into() })? != Answer::Deny)
    }
}
