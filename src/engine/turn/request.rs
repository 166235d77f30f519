//! A server's refusal: asking again in another way if its words suggest one, or else naming the message that it is about.

use std::sync::Arc;

use anyhow::Result;

use super::body::{body_of, with_history_of};
use super::job::{Job, ReplyBranch};
use super::{spending, stream, trim};
use crate::engine::cache_loss;
use crate::protocol::Notice;
use crate::provider::{Failure, HistoryEntry, Workaround, api};
use crate::session::{Api, Message, ModelRequest, Node, Part, Quirk, Role, Session, Setup, one_line};

/// For one request.
const MOST_WORKAROUNDS: usize = 8;
const LONGEST_QUOTE: usize = 40;

fn with_workarounds(setup: &Arc<Setup>, workarounds: &[Workaround]) -> Arc<Setup> {
    let mut setup = setup.clone();
    for workaround in workarounds {
        workaround.apply(Arc::make_mut(&mut setup));
    }
    setup
}

/// The reply holds whatever arrived. One to a prompt of our own is neither shown nor written down.
pub async fn request(
    job: &Job,
    branch: &mut ReplyBranch,
    setup: &Arc<Setup>,
    request: ModelRequest,
) -> Result<(Message, Option<Failure>)> {
    let accepted = cache_loss::setup_to_send(&job.services, &job.session, &branch.model, setup, request.head);
    let _reservation = spending::afford(job, &branch.model, setup, &request).await?;
    let mut workarounds: Vec<Workaround> = Vec::new();
    let mut useless = Vec::new();
    let mut last_refusal = None;
    loop {
        let (reply, failure) =
            stream::request_once(job, branch, &with_workarounds(&accepted, &workarounds), request.clone()).await?;
        let Some(refusal) = failure.as_ref().filter(|_| reply.parts.is_empty()) else {
            job.services.models.keep_workarounds(&branch.model, workarounds);
            return Ok((reply, failure));
        };
        // The same words again show that the last workaround was a misreading.
        if last_refusal.replace(refusal.clone()).as_ref() == Some(refusal) {
            useless.extend(workarounds.pop());
        }
        let may_try_more = workarounds.len() + useless.len() < MOST_WORKAROUNDS;
        let workaround = may_try_more
            .then(|| workaround_for(job, refusal, &with_workarounds(&accepted, &workarounds), &request, &useless));
        let Some(workaround) = workaround.flatten() else { return Ok((reply, failure)) };
        if let Some(loss) = workaround.loss() {
            job.emit(Notice::AskingOtherwise { refusal: refusal.message.clone(), how: loss });
        }
        workarounds.push(workaround);
    }
}

/// The first workaround that makes it another request.
fn workaround_for(
    job: &Job,
    refusal: &Failure,
    setup: &Arc<Setup>,
    request: &ModelRequest,
    useless: &[Workaround],
) -> Option<Workaround> {
    let digest = |setup: &Setup| job.session.read(|session| body_of(session, setup, request).payload.digest());
    let mut workarounds =
        Workaround::all_in(refusal, setup).into_iter().filter(|workaround| !useless.contains(workaround));
    workarounds.find(|workaround| digest(&with_workarounds(setup, std::slice::from_ref(workaround))) != digest(setup))
}

/// Names the message that the server refuses, where that can be told. A number is as in `/history`.
pub fn hint_after_failure(job: &Job, branch: &ReplyBranch, setup: &Arc<Setup>, failure: &Failure) -> String {
    const KEPT: &str = "Your prompt is kept; /retry sends it again";
    if !failure.may_blame_message() {
        return KEPT.into();
    }
    let setup = cache_loss::setup_to_send(&job.services, &job.session, &branch.model, setup, branch.head);
    let request = ModelRequest {
        head: branch.head,
        trimmed: trim::allowed_trim(job, branch.head, &setup),
        ..ModelRequest::default()
    };
    let opens_with_system = (setup.api == Api::OpenaiChat
        || setup.api == Api::OpenaiResponses && setup.has(Quirk::CachedPreamble))
        && setup.preamble(0).system.is_some();
    if opens_with_system && failure.index_in(&["messages", "input"]) == Some(0) {
        return "The server refuses the system prompt; /system changes it".into();
    }
    job.session.read(|session| {
        let nodes = session.tree.context(request.head);
        if let Some(node) = named_in(failure, session, &setup, &request).and_then(|index| nodes.get(index)) {
            let quote = one_line(&node.message.transcript(), LONGEST_QUOTE);
            let number = node.length;
            return format!(
                "The server refuses message {number}, “{quote}”. /delete {number} takes it out of the history"
            );
        }
        match first_untried(&nodes, &setup.model).map(|node| node.length) {
            Some(number) => format!("{KEPT}. If the server refuses message {number}, /delete {number} takes it out"),
            None => format!(
                "{KEPT}. The server may refuse an earlier message: /history lists them, and /delete N takes one out"
            ),
        }
    })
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

/// The one after this model's last reply. `None` if only other models have replied.
fn first_untried<'a>(nodes: &[&'a Node], model: &str) -> Option<&'a Node> {
    let is_its_reply = |node: &&Node| node.message.reply.as_ref().is_some_and(|reply| reply.model == model);
    let has_any_reply = nodes.iter().any(|node| node.message.role == Role::Assistant);
    let after_reply = nodes.iter().rposition(is_its_reply).map(|index| index + 1).or((!has_any_reply).then_some(0));
    after_reply.and_then(|index| nodes.get(index)).copied()
}
