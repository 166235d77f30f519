//! A turn: ask the model, run what it calls for, and ask again until it has answered.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};

use super::job::{Interrupted, Job};
use super::{Finished, Front, Kind};
use crate::provider::{self, Delta, Draft, Exchange, Failure, HistoryEntry, Model, api};
use crate::session::{Change, Message, NodeId, Outcome, Request, Session, Setup, Stop, Totals, summary_after_its_turn};
use crate::store::Durability;
use crate::words;

/// How often one step may compact in answer to the provider's complaint.
const MOST_OVERFLOWS: usize = 3;

/// One line of replies. An aside and a comparison grow theirs beside the session's history.
pub(super) struct Lane {
    pub model: Model,
    pub head: Option<NodeId>,
    /// Only the main lane moves the session's head and runs tools.
    pub is_main: bool,
    pub is_quiet: bool,
    pub spent: Totals,
}

impl Lane {
    pub fn new(model: Model, head: Option<NodeId>) -> Self {
        Self { model, head, is_main: false, is_quiet: false, spent: Totals::default() }
    }
}

/// Calls `build` with the history that `request` stands for.
pub fn said<T>(session: &Session, request: &Request, build: impl FnOnce(&[HistoryEntry]) -> T) -> T {
    if let Some(prompt) = &request.prompt {
        return build(&[HistoryEntry { message: &Message::user(&prompt.get()), is_marked: false }]);
    }
    let nodes = session.tree.context(request.head);
    let summary = summary_after_its_turn(&nodes);
    let mut history: Vec<HistoryEntry> = nodes
        .iter()
        .map(|node| HistoryEntry { message: &node.message, is_marked: request.marks.contains(&node.id) })
        .collect();
    if let Some(summary) = &summary {
        history[0].message = summary;
    }
    build(&history)
}

impl Job {
    pub fn show(&self, delta: Delta, is_quiet: bool) {
        match delta {
            Delta::Text(_) | Delta::Reasoning(_) if is_quiet => {}
            Delta::Text(text) => self.emit(Kind::Text(text.into())),
            Delta::Reasoning(text) => self.emit(Kind::Reasoning(text.into())),
            Delta::Notice(text) => self.notice(text),
            Delta::Progress(text) => self.emit(Kind::Progress(text.into())),
        }
    }

    /// Answers the prompt at the session's head, and whatever the user steers in meanwhile.
    pub async fn converse(&self) -> Result<Finished> {
        self.control.can_steer.set(true);
        loop {
            let answer = async {
                let lane = Lane::new(self.own_model().await?, self.seat.read(Session::head));
                self.run(&mut Lane { is_main: true, is_quiet: self.is_delegated(), ..lane }).await
            };
            match answer.await {
                Err(error) if !error.is::<Interrupted>() => return Err(error),
                _ if self.take_steers()? => {}
                result => return result.inspect(|finished| self.name_if_asked(finished)),
            }
        }
    }

    fn take_steers(&self) -> Result<bool> {
        let (ids, mut has_any) = (self.control.steers.take(), false);
        if self.control.cancel.is_cancelled() || ids.is_empty() {
            return Ok(false);
        }
        self.control.wake.replace(self.control.cancel.child_token());
        for item in self
            .seat
            .read(|session| session.queue.iter().filter(|item| ids.contains(&item.id)).cloned().collect::<Vec<_>>())
        {
            let changes =
                [vec![Change::Dequeue(item.id)], self.seat.read(|session| session.prompt(&item.text.get()))].concat();
            self.engine.keep(&self.seat, Some("/steer"), changes)?;
            self.control.listeners.borrow_mut().extend(self.seat.due.borrow_mut().remove(&item.id));
            self.emit(Kind::Prompt(item.text.get().into()));
            has_any = true;
        }
        Ok(has_any)
    }

    pub async fn run(&self, lane: &mut Lane) -> Result<Finished> {
        let started = Instant::now();
        let servers = self.unless_woken(self.servers()).await?;
        let setup = Arc::new(self.engine.setup(&self.seat, &lane.model, &servers));
        self.unless_woken(self.engine.client.learn_window(&lane.model)).await?;
        let limit = self.engine.config.limits.steps;
        for _ in 0..limit {
            let reply = self.step(lane, &setup).await?;
            let stop = reply.reply.as_ref().map_or(Stop::End, |reply| reply.stop);
            if stop != Stop::ToolUse {
                if reply.calls().next().is_some() {
                    self.notice("The reply ended inside a tool call, so no call was run.");
                } else if !reply.has_text() && stop != Stop::Interrupted {
                    self.notice("The model's reply was empty; /retry asks again.");
                }
                if !lane.is_quiet {
                    self.emit(Kind::Closing(self.closing(lane, stop, started)));
                }
                return Ok(Finished { text: reply.text().into(), stop, ..Finished::default() });
            }
            if lane.is_main {
                self.run_calls(lane, &reply, &setup, &servers).await?;
            } else {
                let refusal = "tools do not run in a side question or a comparison; answer without them";
                reply.calls().try_for_each(|call| {
                    self.append(lane, Arc::new(call.refuse(Outcome::Unavailable, refusal).into()))
                })?;
            }
        }
        bail!("stopped at the step limit of {limit} (steps under [limits] sets it); /retry goes on from here")
    }

    pub fn closing(&self, lane: &Lane, stop: Stop, started: Instant) -> String {
        let think = lane.model.think(self.seat.read(|session| session.settings().think));
        let spent = &lane.spent;
        let fields = [
            stop.shortfall().map(Into::into),
            Some(lane.model.name.to_string()),
            think.map(|think| format!("think {}", think.name())),
            Some(format!("{:.1} s", started.elapsed().as_secs_f64())),
            (spent.unreported < spent.requests).then(|| words::tokens(spent.usage)),
            (spent.cost.paid > 0).then(|| words::cost(spent)),
            Some(self.engine.context_use(&self.seat, lane.head, &lane.model)),
        ];
        fields.into_iter().flatten().collect::<Vec<String>>().join(" · ")
    }

    pub fn append(&self, lane: &mut Lane, message: Arc<Message>) -> Result<()> {
        let (mut chain, frame) = self.seat.read(|session| (session.tree.chain(lane.head), session.top().id));
        lane.head = Some(chain.say(frame, message));
        self.keep(if lane.is_main { chain.finish() } else { chain.changes })
    }

    /// Gets one reply, compacting first if it would not fit.
    async fn step(&self, lane: &mut Lane, setup: &Arc<Setup>) -> Result<Arc<Message>> {
        self.make_room(lane, setup, None).await?;
        let mut overflows = 0;
        loop {
            let marks = if setup.api == crate::session::Api::Anthropic {
                self.seat.read(Session::cache_marks)
            } else {
                Vec::new()
            };
            let request = Request { head: lane.head, marks, ..Request::default() };
            let (reply, failure) = self.request(lane, setup, request).await?;
            let reply = Arc::new(reply);
            if reply.parts.is_empty() {
                self.engine.flush(&self.seat, Durability::Synced)?;
            } else {
                self.append(lane, reply.clone())?;
            }
            let retry = match self.engine.options.front {
                Front::Run => format!("`echo /retry | digress --session {}`", self.seat.stored_id()),
                _ => "/retry".into(),
            };
            match failure {
                None => return Ok(reply),
                Some(failure)
                    if matches!(failure.kind, provider::FailureKind::Overflow(_))
                        && reply.parts.is_empty()
                        && overflows < MOST_OVERFLOWS =>
                {
                    overflows += 1;
                    self.make_room(lane, setup, Some(&failure)).await?;
                }
                // /retry would ask the main line's last prompt again.
                Some(failure) if !lane.is_main => bail!(failure.message),
                Some(failure) if reply.has_text() => {
                    bail!("{failure}. The partial reply is kept, marked as cut off; {retry} asks again")
                }
                Some(failure) => {
                    bail!("{}. Your prompt is kept; {retry} sends it again", failure.message.trim_end_matches('.'))
                }
            }
        }
    }

    /// Journals a request, sends it, and notes what it cost. The reply holds whatever arrived.
    pub async fn request(
        &self,
        lane: &mut Lane,
        setup: &Arc<Setup>,
        mut request: Request,
    ) -> Result<(Message, Option<Failure>)> {
        self.unless_woken(async {}).await?;
        let body = self.seat.read(|session| said(session, &request, |history| api::body(setup, history)));
        request.digest = body.payload.digest();
        let slot = if request.prompt.is_some() {
            "summary".into()
        } else {
            self.seat.read(|session| format!("{} {} {}", self.seat.id, session.top().id, lane.is_main))
        };
        let is_new = self.seat.read(|session| session.setup.as_ref() != Some(setup));
        self.seat.stage(
            None,
            is_new.then(|| Change::Setup(setup.clone())).into_iter().chain([Change::Request(request)]).collect(),
        );
        self.engine.flush(&self.seat, Durability::Written)?;

        let is_quiet = lane.is_quiet;
        let mut draft = Draft::new(|delta| self.show(delta, is_quiet));
        let exchange = Exchange { model: &lane.model, setup, body: body.payload, slot };
        let (broken, failure) = match self.unless_woken(self.engine.client.send(&exchange, &mut draft)).await {
            Ok(Ok(())) => (None, None),
            Ok(Err(failure)) => (Some(Stop::CutOff), Some(failure)),
            Err(Interrupted) => (Some(Stop::Interrupted), None),
        };
        if draft.usage.is_some() || draft.is_shown() || broken.is_none() {
            let spend = lane.model.spend(draft.usage);
            lane.spent.add(&spend);
            let mut usage = self.control.usage.get();
            usage += draft.usage.unwrap_or_default();
            self.control.usage.set(usage);
            if self.is_delegated() {
                self.audience.stage(None, vec![Change::Spend(spend.clone())]);
            }
            self.seat.stage(None, vec![Change::Spend(spend)]);
        }
        Ok((draft.finish(setup, body.bound, broken), failure))
    }
}
