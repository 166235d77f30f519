//! Returning to the parent frame.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::run::CommandRun;
use crate::engine::core::Core;
use crate::engine::model_request::ReplyBranch;
use crate::engine::open_session::{OpenSession, Update};
use crate::engine::summary::{SummaryTask, start_of};
use crate::protocol::{BroughtBack, EventKind, Finished, LeftBehind, Output, Problem};
use crate::session::{Change, Node, Pop, Queued, Retain, Role, Session};
use crate::store::unfinished::ReplyUse;

/// A pop that comes straight after a question gives it this long to be asked.
const TIME_TO_ASK: Duration = Duration::from_millis(300);

impl CommandRun {
    pub(super) async fn pop(&self, retain: Retain, replace: bool, focus: Option<String>) -> Result<()> {
        ensure!(focus.is_none() || retain == Retain::Summary, Problem::FocusWithoutSummary);
        self.stop_child().await?;
        let session = self.session();
        // A focus asks for another summary, even if nothing is new.
        let afresh = replace || focus.is_some() && session.read(|stored| stored.retainable(retain, false).is_empty());
        let choice = Choice { retain, replace, afresh };
        let Some(task) = session.read(|stored| choice.summary_task(stored, focus)) else {
            self.print(self.core.pop_with(&session, "/pop", |stored| choice.plan(stored, None))?);
            self.tell_each(session.queue_notice());
            return Ok(());
        };
        self.start(async move |job| {
            let mut branch = ReplyBranch::new(job.own_model().await?, None, ReplyUse::Summary);
            let (setup, _) = job.prepare(&branch.model).await?;
            let summary = job.summarise(&mut branch, &setup, &task).await?.text;
            let popped = job.core.pop_with(&job.session, "/pop", |stored| choice.plan(stored, Some(&summary)))?;
            job.synced().await?;
            job.emit(EventKind::Text(summary.clone()));
            job.emit(popped);
            if let Some(notice) = job.session.queue_notice() {
                job.emit(notice);
            }
            Ok(Finished { text: summary, ..Finished::default() })
        })?;
        session.job_on_top().expect("it has just started").is_popping.set(true);
        Ok(())
    }

    pub(super) async fn pop_and_transform(&self, prefix: &str, response: &str, replace: bool) -> Result<()> {
        self.stop_child().await?;
        let session = self.session();
        let popped = self.core.pop_with(&session, "/session pop_and_transform", |stored| {
            let stop = stored.last_own_answer().map(|node| node.message.stop()).unwrap_or_default();
            Ok((stored.plan_transform(prefix, response, replace)?, BroughtBack::ReplyAsPrompt(stop)))
        })?;
        self.print(popped);
        self.tell_each(session.queue_notice());
        Ok(())
    }

    /// Stops what is still replying in the top frame. Its text stays in the tree.
    async fn stop_child(&self) -> Result<()> {
        let session = self.session();
        let frame = session.top_frame();
        let ensure_poppable = || {
            session.read(|session| session.parent().map(drop))?;
            let is_popping = session.jobs_of_top().iter().any(|job| job.is_popping.get());
            ensure!(session.top_frame() == frame && !is_popping, Problem::Busy(session.name()));
            // Held lines pass to the parent, and stay held.
            ensure!(session.left_in_queue(frame).iter().all(|item| item.is_line), Problem::FrameHasQueue);
            Ok(())
        };
        ensure_poppable()?;
        for job in session.jobs_of_top() {
            let has_ended = || session.job_in(job.turn.place.id).is_none_or(|other| !Rc::ptr_eq(&other, &job));
            if !job.has_begun_reply() {
                tokio::time::timeout_at((job.started + TIME_TO_ASK).into(), self.core.until(has_ended)).await.ok();
            }
            job.cancel.cancel();
            self.core.until(has_ended).await;
        }
        // Another client may have used the wait.
        session.ensure_top_is_idle()?;
        ensure_poppable()
    }
}

/// What the user wants kept.
#[derive(Clone, Copy)]
struct Choice {
    retain: Retain,
    replace: bool,
    /// Whatever earlier pops of this digression brought back.
    afresh: bool,
}

impl Choice {
    /// `None` if no summary is wanted, or there is nothing to sum up.
    fn summary_task(self, session: &Session, focus: Option<String>) -> Option<SummaryTask> {
        if self.retain != Retain::Summary {
            return None;
        }
        let nodes = session.retainable(self.retain, self.afresh);
        let start = start_of(nodes.first()?);
        Some(SummaryTask {
            head: session.head(),
            scope: format!(" Leave out all that comes before the side question that starts “{start}”."),
            transcript: session.tree.transcript(&nodes, session.top().trim.length),
            focus,
        })
    }

    fn plan<'a>(self, session: &'a Session, summary: Option<&str>) -> Result<(Pop<'a>, BroughtBack)> {
        let Self { retain, replace, afresh } = self;
        let pop = Session::plan_pop(retain, session.retainable(retain, afresh), replace, summary)?;
        let brought = match pop.returned.last().map(|last| last.message()) {
            None if retain != Retain::None && !session.top().retained.is_empty() => BroughtBack::NothingNew,
            None => BroughtBack::Nothing,
            Some(last) => {
                let last_reply = last.is_answer().then(|| last.stop());
                BroughtBack::Messages { retain, count: pop.returned.len(), last_reply }
            }
        };
        Ok((pop, brought))
    }
}

/// How many exchanges and estimated tokens these messages are.
pub(super) fn size_of(nodes: &[&Node]) -> (usize, u64) {
    let exchanges = nodes.iter().filter(|node| node.message.role == Role::User).count();
    (exchanges, nodes.iter().map(|node| node.message.estimate()).sum())
}

/// Messages that were sent while the summary was being written were meant for the parent.
fn pass_queue_to_parent(open: &OpenSession, session: &Session) -> Result<Vec<Change>> {
    let parent = session.parent()?.id;
    let messages = open.left_in_queue(session.top().id).into_iter().filter(|item| !item.is_line);
    Ok(messages.map(|item| Change::Enqueue(Queued { frame: parent, ..item })).collect())
}

impl Core {
    fn pop_with(
        self: &Rc<Self>,
        open: &Rc<OpenSession>,
        label: &str,
        plan: impl FnOnce(&Session) -> Result<(Pop<'_>, BroughtBack)>,
    ) -> Result<Output> {
        let is_waiting = open.job_in(open.read(|session| session.parent().map(|parent| parent.id))?).is_some();
        let changed_files = open.read(|session| session.files_changed_in(session.top()));
        let (changes, brought, has_replaced, mut left) = open.read(|session| {
            let (pop, brought) = plan(session)?;
            let has_replaced = pop.replace;
            let left = left_behind(session, &pop);
            let note = session.note_changed_files(&changed_files, &pop.returned);
            let mut changes = session.pop(pop, is_waiting)?;
            changes.extend(note);
            if left.tokens > 0 {
                changes.push(Change::LeftOut(left.tokens));
            }
            changes.extend(pass_queue_to_parent(open, session)?);
            anyhow::Ok((changes, brought, has_replaced, left))
        })?;
        self.commit(open, Update::step(label, changes))?;
        left.number = open.read(|session| session.last_left()?.number);
        Ok(Output::Popped { brought, is_waiting, has_replaced, left, changed_files, position: open.position() })
    }
}

/// The digression gets its number only with the pop.
fn left_behind(session: &Session, pop: &Pop) -> LeftBehind {
    let (exchanges, tokens) = size_of(&session.retainable(Retain::Session, false));
    let returned: u64 = pop.returned.iter().map(|returned| returned.message().estimate()).sum();
    LeftBehind { number: None, exchanges, tokens: tokens.saturating_sub(returned) }
}
