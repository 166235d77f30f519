//! One request to a model: journalled, sent, shown and written down as it arrives, and paid for.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::job::Job;
use super::open_session::OpenSession;
use super::spending::Bill;
use crate::protocol::{EventKind, Notice, Progress};
use crate::provider::{Delta, Draft, Exchange, Failure, HistoryEntry, Model, PromptTokens, api};
use crate::session::{
    Change, Message, ModelRequest, NodeId, Session, Setup, Stop, Totals, Usage, estimate_bytes, estimate_tokens,
};
use crate::store::unfinished::{self, ReplyOrigin, ReplyUse, UnfinishedReply};

/// A crash loses at most this much of a reply. A shorter reply is written only once, when it ends.
const WRITE_INTERVAL: Duration = Duration::from_millis(400);

/// One line of replies. A comparison grows its own beside the frame's history.
pub struct ReplyBranch {
    pub model: Model,
    pub head: Option<NodeId>,
    pub used_as: ReplyUse,
    pub is_shown: bool,
    pub spent: Totals,
    /// For the request after a trim: how far the cache still holds, and the estimated tokens that it has lost.
    pub before_last_trim: Option<NodeId>,
    pub rewritten_by_trim: u64,
}

impl ReplyBranch {
    pub fn new(model: Model, head: Option<NodeId>, used_as: ReplyUse) -> Self {
        Self {
            model,
            head,
            used_as,
            is_shown: used_as != ReplyUse::Choice,
            spent: Totals::default(),
            before_last_trim: None,
            rewritten_by_trim: 0,
        }
    }

    /// Only this kind moves the frame's head and runs tools.
    pub fn is_history(&self) -> bool {
        self.used_as == ReplyUse::History
    }
}

#[derive(Default)]
pub struct ReplySoFar {
    reasoning: String,
    text: String,
    /// How many bytes of each are in the reply file.
    reasoning_written: usize,
    text_written: usize,
}

impl ReplySoFar {
    pub fn is_empty(&self) -> bool {
        self.reasoning.is_empty() && self.text.is_empty()
    }

    pub fn as_events(&self) -> Vec<EventKind> {
        let mut events = Vec::new();
        if !self.reasoning.is_empty() {
            events.push(EventKind::Reasoning(self.reasoning.clone()));
        }
        if !self.text.is_empty() {
            events.push(EventKind::Text(self.text.clone()));
        }
        events
    }

    /// After a failure, the next try takes this piece along.
    fn write_new_piece(&mut self, origin: &ReplyOrigin, session: &OpenSession) {
        let reasoning = &self.reasoning[self.reasoning_written..];
        let text = &self.text[self.text_written..];
        let Some(journal) = session.journal_path().filter(|_| !reasoning.is_empty() || !text.is_empty()) else {
            return;
        };
        session.has_reply_file.set(true);
        let piece = UnfinishedReply { origin: origin.clone(), reasoning: reasoning.into(), text: text.into() };
        if unfinished::append(&journal, &piece).is_ok() {
            self.reasoning_written = self.reasoning.len();
            self.text_written = self.text.len();
        }
    }
}

/// Counts a stream for as long as it lasts, however it ends.
struct Streaming<'a>(&'a Job);

impl Drop for Streaming<'_> {
    fn drop(&mut self) {
        self.0.session.streams.update(|count| count - 1);
        self.0.control.shown_reply.take();
    }
}

/// The bytes that `request` stands for.
pub fn body_of(session: &Session, setup: &Setup, request: &ModelRequest) -> api::Body {
    with_history_of(session, setup, request, |history| api::body(setup, history))
}

pub fn with_history_of<T>(
    session: &Session,
    setup: &Setup,
    request: &ModelRequest,
    read: impl FnOnce(&[HistoryEntry]) -> T,
) -> T {
    let messages = session.tree.as_sent(setup, request);
    let prompt = request.prompt.as_ref().map(|prompt| Message::user(&prompt.get()));
    let mut history = Vec::with_capacity(messages.len() + 1);
    for (node, changed) in &messages {
        let message = changed.as_deref().unwrap_or(&node.message);
        let is_marked = request.marks.contains(&node.id);
        history.push(HistoryEntry { message, is_marked, preamble: setup.preamble_at(node.length) });
    }
    history.extend(prompt.iter().map(HistoryEntry::plain));
    read(&history)
}

impl Job {
    pub async fn request_once(
        &self,
        branch: &mut ReplyBranch,
        setup: &Arc<Setup>,
        mut request: ModelRequest,
    ) -> Result<(Message, Option<Failure>)> {
        self.synced().await?;
        self.unless_stopped(async {}).await?;
        let body = self.session.read(|session| body_of(session, setup, &request));
        request.digest = body.payload.digest();
        let is_chat = request.prompt.is_none();
        let left_out = self.left_out_of(&request, setup);
        let tokens = self.prompt_tokens(&request, setup, body.payload.size());
        self.journal_request(setup, request)?;
        self.tell_of_excess_media(body.excess_media, &setup.model);

        let so_far = Rc::<RefCell<ReplySoFar>>::default();
        let is_shown = is_chat && branch.is_shown;
        self.session.streams.update(|count| count + 1);
        let _streaming = Streaming(self);
        if is_shown {
            self.control.shown_reply.replace(Some(so_far.clone()));
        }
        let mut draft = Draft::new(|delta| self.take_delta(delta, &mut so_far.borrow_mut(), is_shown));
        let slot = if is_chat {
            format!("{} {} {}", self.session.id, self.frame, branch.is_history())
        } else {
            "summary".into()
        };
        let exchange = Exchange { model: &branch.model, setup, body: body.payload, tokens, slot };
        let origin = self.origin_of_reply(branch, setup);
        let sent = tokio::select! {
            biased;
            never = self.write_as_it_arrives(&origin, &so_far), if is_chat => match never {},
            sent = self.unless_stopped(self.core.models.send(&exchange, &mut draft)) => sent,
        };
        let (broken, failure) = match sent {
            Ok(Ok(())) => (None, None),
            Ok(Err(failure)) => (Some(Stop::CutOff), Some(failure)),
            Err(_) => (Some(Stop::Interrupted), None),
        };
        let is_estimate = broken.is_some() && draft.stop.is_none();
        if draft.usage.is_some() || draft.is_shown() || broken.is_none() {
            let prompt = Usage { input: tokens.estimate, cached: tokens.counted, ..Usage::default() };
            let usage = if is_estimate { Some(draft.estimated_usage(setup, prompt)) } else { draft.usage_under(setup) };
            self.pay(branch, Bill { usage, dollars: draft.cost, is_estimate }, left_out);
        }
        Ok((draft.finish(setup, body.bound, broken), failure))
    }

    fn tell_of_excess_media(&self, count: usize, model: &str) {
        if count == 0 {
            return;
        }
        let note = format!(
            "A request to {model} cannot hold all the images and PDFs of {}, so it leaves out the oldest {count}. \
             A PDF goes as its text.",
            self.session.name()
        );
        if self.core.models.is_new_note(&note) {
            self.emit(Notice::Remark(note));
        }
    }

    fn prompt_tokens(&self, request: &ModelRequest, setup: &Setup, bytes: usize) -> PromptTokens {
        let trim = self.read_frame(|frame| frame.trim);
        let own_prompt = estimate_tokens(request.prompt.as_ref().map_or(0, |prompt| prompt.escaped().len()));
        let gauge = self.session.read(|session| session.gauge(request.head, trim, &setup.model, setup.overhead()));
        let estimate = gauge.next + own_prompt;
        let uncounted = estimate_bytes(estimate.saturating_sub(gauge.counted)) as u64;
        PromptTokens {
            estimate,
            counted: gauge.counted,
            most: if gauge.counted == 0 { bytes as u64 } else { gauge.counted + uncounted },
        }
    }

    fn journal_request(&self, setup: &Arc<Setup>, request: ModelRequest) -> Result<()> {
        let mut changes = Vec::new();
        if self.session.read(|session| session.setup.as_ref() != Some(setup)) {
            changes.push(Change::Setup(setup.clone()));
        }
        changes.push(Change::Request(request));
        self.stage(changes);
        Ok(self.core.write_staged(&self.session)?)
    }

    fn origin_of_reply(&self, branch: &ReplyBranch, setup: &Setup) -> ReplyOrigin {
        self.session.read(|session| ReplyOrigin {
            step: session.requests.len(),
            parent: branch.head,
            lowest_id: session.tree.next_id(),
            frame: self.frame,
            model: setup.model.clone(),
            api: setup.api,
            used_as: branch.used_as,
        })
    }

    async fn write_as_it_arrives(
        &self,
        origin: &ReplyOrigin,
        so_far: &RefCell<ReplySoFar>,
    ) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(WRITE_INTERVAL).await;
            so_far.borrow_mut().write_new_piece(origin, &self.session);
        }
    }

    fn take_delta(&self, delta: Delta, so_far: &mut ReplySoFar, is_shown: bool) {
        match delta {
            Delta::Text(text) => so_far.text.push_str(text),
            Delta::Reasoning(text) => so_far.reasoning.push_str(text),
            Delta::Notice(_) | Delta::Progress(_) => return self.show(delta),
        }
        if is_shown {
            self.show(delta);
        }
    }

    pub fn show(&self, delta: Delta) {
        self.emit(match delta {
            Delta::Text(text) => EventKind::Text(text.into()),
            Delta::Reasoning(text) => EventKind::Reasoning(text.into()),
            Delta::Notice(text) => Notice::Remark(text.into()).into(),
            Delta::Progress("") => EventKind::Progress(None),
            Delta::Progress(text) => EventKind::Progress(Some(Progress::Provider(text.into()))),
        });
    }
}
