//! Looking at the tree, mending it, and taking it elsewhere.

use anyhow::{Result, ensure};

use super::run::CommandRun;
use super::undo::Direction;
use crate::command::{ExportOptions, History};
use crate::engine::cache_loss::{SIGNIFICANT_LOSS, cost_of_resending};
use crate::engine::model_request::body_of;
use crate::engine::open_session::{OpenSession, Update};
use crate::export::Export;
use crate::protocol::{Arrival, Notice, Output, Problem, Screen};
use crate::session::{
    Change, DELETE_STEP, EDIT_STEP, Extent, ModelRequest, NodeId, Quirk, Role, Session, Settings, Snapshot,
};

impl CommandRun {
    pub(super) async fn history(&self, command: History) -> Result<()> {
        match command {
            History::Show(span) => self.show(span)?,
            History::List => {
                let messages = self.read(|session| session.path().iter().map(|node| node.message.clone()).collect());
                self.print(Output::History(messages));
            }
            History::Tree(None) => self.show_tree(),
            History::Tree(Some(reference)) => self.move_to(self.find(&reference)?)?,
            History::Fork { name, at, digressions } => self.fork_here(name, at, digressions)?,
            History::Edit { message, text: Some(text) } => self.edit(self.find(&message)?, text).await?,
            History::Edit { message, text: None } => self.open_editor(self.find(&message)?, false)?,
            History::EditLastPrompt => {
                let prompt = self.read(|session| session.last_prompt().map(|node| node.id));
                self.open_editor(prompt.ok_or(Problem::NoPromptToEdit)?, true)?;
            }
            History::Resend { message, text } => self.resend(self.find(&message)?, &text)?,
            History::Delete(reference) => self.delete_message(self.find(&reference)?)?,
            History::Copy(options) => self.copy(options)?,
            History::Undo { files } => self.undo_or_redo(Direction::Undo, files).await?,
            History::Redo { files } => self.undo_or_redo(Direction::Redo, files).await?,
            History::Export(options) => self.export(&options).await?,
        }
        Ok(())
    }

    fn find(&self, reference: &str) -> Result<NodeId> {
        self.read(|session| Ok(session.find(reference)?.id))
    }

    fn editable_text(&self, id: NodeId) -> String {
        self.read(|session| session.tree.node(id).message.editable())
    }

    fn show_tree(&self) {
        let rows = self.read(Session::tree_rows);
        if self.has_screen() && !rows.is_empty() {
            self.open_screen(Screen::Tree(rows));
        } else {
            self.print(Output::Tree(rows));
        }
    }

    fn move_to(&self, id: NodeId) -> Result<()> {
        self.change("/tree", vec![Change::Head(Some(id))])?;
        self.print(Output::MovedTo { id, message: self.read(|session| session.tree.node(id).message.clone()) });
        let digression = self.read(|session| session.digressions_by_node().get(&id)?.number);
        self.tell_each(digression.map(Notice::IsInDigression));
        Ok(())
    }

    async fn edit(&self, id: NodeId, text: String) -> Result<()> {
        let changes = self.read(|session| session.edit(id, &text))?;
        let new_prompt = changes.iter().find_map(|change| match change {
            Change::Say { id, message, .. } if message.role == Role::User => Some(*id),
            _ => None,
        });
        self.change_message(EDIT_STEP, id, changes)?;
        self.print(Output::Edited);
        if let Some(prompt) = new_prompt.filter(|_| self.has_screen()) {
            self.deliver().await?;
            self.offer_to_ask_again(prompt, text);
        }
        Ok(())
    }

    fn open_editor(&self, id: NodeId, sends: bool) -> Result<()> {
        self.session().ensure_top_is_idle()?;
        // Whatever would refuse the edit does so before the user has written it.
        self.read(|session| session.edit(id, "anything"))?;
        ensure!(self.has_screen(), Problem::NoScreenForEditor);
        self.open_screen(Screen::Editor { message: format!("m{id}"), text: self.editable_text(id), sends });
        Ok(())
    }

    fn delete_message(&self, id: NodeId) -> Result<()> {
        let (changes, count) = self.read(|session| session.delete(id))?;
        self.change_message(DELETE_STEP, id, changes)?;
        self.print(Output::MessagesDeleted { count, session: self.session().name() });
        Ok(())
    }

    fn change_message(&self, label: &str, id: NodeId, changes: Vec<Change>) -> Result<()> {
        let was_summarised = self.read(|session| session.is_summarised(id));
        self.change(label, changes)?;
        if was_summarised {
            self.tell(Notice::SummaryDropped);
        }
        Ok(())
    }

    async fn export(&self, options: &ExportOptions) -> Result<()> {
        let session = self.session();
        let export = session.read(|stored| Export::of(stored, options, &session.project.paths))?;
        self.print(Output::Exported(tokio::task::spawn_blocking(|| export.write()).await??));
        Ok(())
    }

    fn fork_here(&self, name: Option<String>, at: Option<String>, digressions: bool) -> Result<()> {
        let original = self.session();
        let is_cut = at.is_some();
        let head = match at {
            Some(reference) => Some(self.find(&reference)?),
            None => original.read(|session| self.head_to_fork(session, original.job_on_top().is_some())),
        };
        let extent = Extent { head, is_cut, whole_stack: false, digressions };
        let worktree = original.read(|session| session.header.worktree.clone());
        self.fork(name, &original.name(), worktree, &original.read(|session| session.snapshot(extent)))?;
        self.share_cache_with(&original, head);
        Ok(())
    }

    /// Lets the fork in view go on from the last request that its original made up to `head`.
    fn share_cache_with(&self, original: &OpenSession, head: Option<NodeId>) {
        let Ok(model) = self.model() else { return };
        let Some(setup) = original.read(|session| Some(session.setup_before(head, &model.name.id)?.0.clone())) else {
            return;
        };
        let (own_head, trim) = self.read(|session| (session.head(), session.top().trim));
        let digest = |session: &Session, head| {
            let request = ModelRequest { head, trimmed: trim.length, ..ModelRequest::default() };
            body_of(session, &setup, &request).payload.digest()
        };
        let tokens = self.read(|session| session.gauge(own_head, trim, &setup.model, setup.overhead()).next);
        let holds_ids = |session: &Session| {
            trim.length > 0 || session.tree.ancestry(own_head).any(|node| node.message.role == Role::Summary)
        };
        let may_differ = tokens >= SIGNIFICANT_LOSS && self.read(holds_ids);
        if may_differ
            && original.read(|session| digest(session, head)) != self.read(|session| digest(session, own_head))
        {
            let cost = cost_of_resending(&model, &setup, tokens);
            self.tell(Notice::Remark(format!("The fork numbers its messages anew, so {cost}")));
        }
        if setup.has(Quirk::LaterSystem) {
            self.session().stage(Update::of(vec![Change::Setup(setup.into())]));
        }
    }

    /// A prompt that the original is still answering would be answered a second time in the fork.
    pub(super) fn head_to_fork(&self, original: &Session, is_at_work: bool) -> Option<NodeId> {
        let head = if is_at_work { original.head_before_open_exchange() } else { original.head() };
        if head != original.head() {
            self.tell(Notice::ForkLeavesPrompt { original: original.name().into() });
        }
        head
    }

    /// Opens `snapshot` as a session of its own. Spending stays with the original.
    pub(super) fn fork(
        &self,
        name: Option<String>,
        original_name: &str,
        worktree: Option<String>,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let core = &self.core;
        if let Some(name) = &name {
            core.check_name(name)?;
        }
        let name = name.unwrap_or_else(|| core.free_name(&format!("{original_name}-fork"), None));
        let model = snapshot.frames[0].settings.model.clone();
        let mut header = core.new_header(&name, model.clone());
        header.worktree = worktree;
        let fork = core.create(header, Some(Settings { model, ..Settings::default() }));
        core.commit(&fork, Update::of(fork.read(|session| session.graft(snapshot))))?;
        // It is on the desk before it is synced, so a failure must not empty it.
        fork.keep_up_to(fork.checkpoint());
        core.add(&fork);
        self.arrive(&fork, Arrival::Fork);
        Ok(())
    }
}
