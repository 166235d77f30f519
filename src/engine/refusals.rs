//! A server's refusal: asking again in another way if its words teach one, or else naming the message that it is about.

use std::sync::Arc;

use anyhow::Result;

use super::job::Job;
use super::model_request::{ReplyBranch, body_of, with_history_of};
use crate::protocol::{Notice, RefusedMessage};
use crate::provider::{Failure, FailureKind, HistoryEntry, Lesson, api};
use crate::session::{Message, ModelRequest, Node, Part, Role, Session, Setup, one_line};

/// For one request.
const MOST_LESSONS: usize = 8;
const LONGEST_QUOTE: usize = 40;

impl Job {
    /// The reply holds whatever arrived. One to a prompt of our own is neither shown nor written down.
    pub async fn request(
        &self,
        branch: &mut ReplyBranch,
        setup: &Arc<Setup>,
        request: ModelRequest,
    ) -> Result<(Message, Option<Failure>)> {
        let mut setup = self.core.models.fitted(&branch.model, setup);
        let mut tried = Vec::new();
        loop {
            let (reply, failure) = self.request_once(branch, &setup, request.clone()).await?;
            let refusal = failure.as_ref().filter(|_| reply.parts.is_empty() && tried.len() < MOST_LESSONS);
            let remedy = refusal.and_then(|refusal| self.remedy(refusal, &setup, &request));
            let Some((refusal, (lesson, changed))) = refusal.zip(remedy) else {
                // What has not helped may have been a misreading.
                if failure.as_ref().is_none_or(|failure| !failure.is_refusal()) {
                    self.core.models.keep_lessons(&branch.model, tried);
                }
                return Ok((reply, failure));
            };
            if let Some(loss) = lesson.loss() {
                self.emit(Notice::AskingOtherwise { refusal: refusal.message.clone(), how: loss });
            }
            tried.push(lesson);
            setup = changed.into();
        }
    }

    /// The first lesson that makes it another request.
    fn remedy(&self, refusal: &Failure, setup: &Setup, request: &ModelRequest) -> Option<(Lesson, Setup)> {
        let digest = |setup: &Setup| self.session.read(|session| body_of(session, setup, request).payload.digest());
        Lesson::all_in(refusal, setup).into_iter().find_map(|lesson| {
            let mut changed = setup.clone();
            lesson.apply(&mut changed);
            (digest(&changed) != digest(setup)).then_some((lesson, changed))
        })
    }

    pub fn refused_message(
        &self,
        branch: &ReplyBranch,
        setup: &Arc<Setup>,
        failure: &Failure,
    ) -> Option<RefusedMessage> {
        if failure.kind != FailureKind::BadRequest {
            return None;
        }
        let setup = self.core.models.fitted(&branch.model, setup);
        let request = ModelRequest {
            head: branch.head,
            trimmed: self.allowed_trim(branch.head, &setup),
            ..ModelRequest::default()
        };
        self.session.read(|session| {
            let nodes = session.tree.context(request.head);
            let named = named_in(failure, session, &setup, &request).and_then(|index| nodes.get(index).copied());
            let node = named.or_else(|| first_never_accepted(&nodes, &setup.model))?;
            let quote = one_line(&node.message.transcript(), LONGEST_QUOTE);
            Some(RefusedMessage { number: node.length, quote, is_certain: named.is_some() })
        })
    }
}

/// Its place in the context: by the place in the request that the server names, or by the kind of attachment.
fn named_in(failure: &Failure, session: &Session, setup: &Setup, request: &ModelRequest) -> Option<usize> {
    let words = failure.message.to_lowercase();
    let is_blamed = |part: &Part| match part {
        Part::Image(_) => words.contains("image"),
        Part::Document(_) => words.contains("pdf") || words.contains("document"),
        _ => false,
    };
    let has_blamed_part = |entry: &HistoryEntry| entry.message.parts.iter().any(is_blamed);
    with_history_of(session, setup, request, |history| {
        let Some(sent) = failure.index_in(&["messages", "input", "contents"]) else {
            return history.iter().rposition(has_blamed_part);
        };
        let part = failure.index_in(&["content", "parts"]).unwrap_or(0);
        let found = api::entry_sent_at(setup, history, sent, part)?;
        // Prompts that follow one another are sent as one.
        let mut joined = (found..history.len()).take_while(|index| history[*index].message.role == Role::User);
        joined.find(|index| has_blamed_part(&history[*index])).or(Some(found))
    })
}

/// The one after this model's last reply, or else the last.
fn first_never_accepted<'a>(nodes: &[&'a Node], model: &str) -> Option<&'a Node> {
    let is_its_reply = |node: &&Node| node.message.reply.as_ref().is_some_and(|reply| reply.model == model);
    let has_any_reply = nodes.iter().any(|node| node.message.role == Role::Assistant);
    let after_reply = nodes.iter().rposition(is_its_reply).map(|index| index + 1).or((!has_any_reply).then_some(0));
    after_reply.and_then(|index| nodes.get(index)).or(nodes.last()).copied()
}
