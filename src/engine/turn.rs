//! A turn: ask the model, run what it calls for, and ask again until it has answered.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};

use super::client::Client;
use super::job::{Job, is_interruption};
use super::model_request::ReplyBranch;
use super::open_session::Update;
use crate::protocol::{Answer, Closing, EventKind, Finished, Notice, Problem, Topic};
use crate::provider::FailureKind;
use crate::session::{Change, Message, Outcome, Setup, Stop};
use crate::store::unfinished::ReplyUse;

/// How often one step may compact in answer to the provider's complaint.
const MOST_OVERFLOWS: usize = 3;
/// For the model.
const NO_TOOLS_HERE: &str = "tools do not run in a comparison; answer without them";

impl Job {
    /// Answers the prompt at the frame's head, and whatever the user steers in meanwhile.
    pub async fn converse(&self) -> Result<Finished> {
        self.control.can_steer.set(true);
        loop {
            let answered = match self.answer_head().await {
                Err(error) if !is_interruption(&error) => return Err(error),
                answered => answered,
            };
            if !self.take_steers().await? {
                let finished = answered?;
                self.title_in_background(&finished);
                // From here a steer is a message like any other.
                self.control.can_steer.set(false);
                return Ok(finished);
            }
        }
    }

    pub async fn answer_head(&self) -> Result<Finished> {
        let mut branch =
            ReplyBranch::new(self.own_model().await?, self.read_frame(|frame| frame.head), ReplyUse::History);
        branch.is_shown = !self.is_delegated();
        self.run(&mut branch).await
    }

    /// Returns whether there were any.
    async fn take_steers(&self) -> Result<bool> {
        let ids = self.control.steers.take();
        let mut items = self.session.read(|session| session.queue.clone());
        items.retain(|item| ids.contains(&item.id));
        if self.control.cancel.is_cancelled() || items.is_empty() {
            return Ok(false);
        }
        self.control.stop_waiting.replace(self.control.cancel.child_token());
        for item in &items {
            let mut changes = vec![Change::Dequeue(item.id)];
            changes.extend(
                self.session
                    .read(|session| session.prompt_with(self.frame, &item.text.get(), item.attachments.clone())),
            );
            self.keep(Update::step("/steer", changes))?;
            self.control.add_listener(self.session.due.borrow_mut().remove(&item.id));
        }
        self.control.settings.replace(self.read_frame(|frame| frame.settings.clone()));
        self.synced().await?;
        for item in items {
            self.emit(EventKind::Prompt(item.text.get().into()));
        }
        Ok(true)
    }

    pub async fn run(&self, branch: &mut ReplyBranch) -> Result<Finished> {
        let started = Instant::now();
        let (mut setup, mut servers) = self.prepare(&branch.model).await?;
        let limit = self.core.config().limits.steps;
        for steps in 0.. {
            if steps > 0 && steps % limit == 0 && !self.may_go_on(Topic::StepLimit(steps)).await? {
                break;
            }
            let reply = self.step(branch, &setup).await?;
            if reply.stop() != Stop::ToolUse {
                return Ok(self.finish(branch, &reply, started));
            }
            if branch.is_history() {
                // After a stop, each call still needs its result.
                self.unless_stopped(self.core.models.fetch_keys(&branch.model.name)).await.ok();
                self.run_calls(branch, &reply, &setup, &servers).await?;
                if servers.iter().any(|server| server.is_out_of_date()) {
                    (setup, servers) = self.prepare(&branch.model).await?;
                }
            } else {
                self.refuse_calls(branch, reply.calls(), Outcome::Unavailable, NO_TOOLS_HERE)?;
            }
        }
        bail!(Problem::StepLimit(limit))
    }

    /// A program may answer only the questions that it knows.
    pub async fn may_go_on(&self, topic: Topic) -> Result<bool> {
        let is_person = |client: &Rc<Client>| client.abilities.is_person && client.can_answer.get();
        if !self.core.clients.borrow().iter().any(is_person) {
            return Ok(false);
        }
        let question = self.core.ask(&self.approver, Some(self.control.turn), topic);
        Ok(self.unless_stopped(question).await?.is_some_and(|answer| answer != Answer::Deny))
    }

    fn finish(&self, branch: &ReplyBranch, reply: &Message, started: Instant) -> Finished {
        let stop = reply.stop();
        if reply.calls().next().is_some() {
            self.emit(Notice::EndedInsideCall);
        } else if !reply.has_text() && stop != Stop::Interrupted {
            self.emit(Notice::EmptyReply);
        }
        if branch.is_shown {
            self.emit(EventKind::Closing(self.closing(branch, stop, started)));
        }
        Finished { text: reply.text().into(), stop, ..Finished::default() }
    }

    pub fn closing(&self, branch: &ReplyBranch, stop: Stop, started: Instant) -> Box<Closing> {
        let settings = self.settings();
        let mut frame = self.read_frame(Clone::clone);
        frame.head = branch.head;
        let setup = Arc::new(self.session.setup_as_it_stands(&settings, &branch.model));
        Box::new(Closing {
            stop,
            model: branch.model.name.clone(),
            think: self.core.models.fitted(&branch.model, &setup).think,
            seconds: started.elapsed().as_secs_f64(),
            spent: if branch.is_history() { self.control.spent.get() } else { branch.spent },
            context: self.core.context_use(&self.session, &frame, &setup, &branch.model),
            is_compared: branch.used_as == ReplyUse::Choice,
        })
    }

    pub fn append(&self, branch: &mut ReplyBranch, message: Arc<Message>) -> Result<()> {
        let mut chain = self.session.read(|session| session.tree.chain(branch.head));
        branch.head = Some(chain.say(self.frame, message));
        self.keep(Update::of(if branch.is_history() { chain.finish() } else { chain.changes }))
    }

    /// Gets one reply and stores it, trimming and compacting first if need be.
    async fn step(&self, branch: &mut ReplyBranch, setup: &Arc<Setup>) -> Result<Arc<Message>> {
        let setup = &self.with_cache_time(setup, &branch.model);
        let loss = self.core.notice_of_cache_loss(&self.session, &branch.model, setup, branch.head);
        if let Some((notice, true)) = loss.filter(|_| branch.is_shown) {
            self.emit(notice);
        }
        self.make_room(branch, setup, None).await?;
        let mut overflows = 0;
        loop {
            let request = self.request_for(branch, branch.head, setup);
            let (reply, failure) = self.request(branch, &self.with_reply_schema(setup), request).await?;
            let reply = Arc::new(reply);
            self.store_reply(branch, &reply).await?;
            let Some(failure) = failure else { return Ok(reply) };
            let is_overflow = matches!(failure.kind, FailureKind::Overflow(_)) && reply.parts.is_empty();
            if is_overflow && overflows < MOST_OVERFLOWS {
                overflows += 1;
                self.make_room(branch, setup, Some(&failure)).await?;
            } else if failure.kind == FailureKind::BadRequest && self.stop_sending_schema() {
                self.emit(Notice::AskingOtherwise {
                    refusal: failure.message,
                    how: "without structured output".into(),
                });
            } else if branch.is_history() && !self.control.turn.place.is_aside {
                let refused = self.refused_message(branch, setup, &failure);
                bail!(Problem::RequestFailed { cause: failure.message, has_partial_reply: reply.has_text(), refused });
            } else {
                // The advice to /retry would be about the history's last prompt.
                bail!(failure);
            }
        }
    }

    async fn store_reply(&self, branch: &mut ReplyBranch, reply: &Arc<Message>) -> Result<()> {
        if reply.parts.is_empty() {
            self.session.needs_sync.set(true);
            self.core.write_staged(&self.session)?;
        } else {
            self.append(branch, reply.clone())?;
        }
        self.synced().await?;
        self.session.remove_reply_file_if_stored();
        Ok(())
    }
}
