//! Mending a history. Each change grows a new branch; the old one stays in the tree.

use anyhow::{Context, Result, bail, ensure};

use super::compaction::messages_also_read;
use super::retain::outline;
use super::tree::Chain;
use super::{Call, Change, Frame, FrameId, Message, Node, NodeId, Part, Role, Session, Waiting};

/// A summary repeats all that came before it, and `recall` may have returned anything that is older.
/// So neither can outlast a change to that.
fn without_repeats<'a>(nodes: &[&'a Node], changed: &Node) -> Vec<&'a Node> {
    nodes
        .iter()
        .copied()
        .filter(|node| node.message.role != Role::Summary && !may_have_recalled(node, changed))
        .collect()
}

fn may_have_recalled(node: &Node, earlier: &Node) -> bool {
    node.origin > earlier.origin && node.message.is_recalled()
}

/// The place of the first summary that stands before the message at `index`, and yet has read it.
fn earlier_summary_of(path: &[&Node], index: usize) -> Option<usize> {
    let has_read_it = |place: &usize| {
        path[*place].message.role == Role::Summary && messages_also_read(&path[*place].message) >= index - place
    };
    (0..index).find(has_read_it)
}

impl Session {
    /// The branch up to the message at `index`, without what may repeat that one.
    pub(super) fn chain_before(&self, path: &[&Node], index: usize) -> Chain {
        let end = earlier_summary_of(path, index).unwrap_or(index);
        let start = path[..end].iter().position(|node| may_have_recalled(node, path[index])).unwrap_or(end);
        let mut chain = self.tree.chain(path[start].parent);
        chain.relink(&without_repeats(&path[start..index], path[index]));
        chain
    }

    /// Resolves `3`, a number on the current branch, or `m7`, an id anywhere in the tree.
    pub fn find(&self, reference: &str) -> Result<&Node> {
        if let Some(id) = reference.strip_prefix(['m', 'M']).and_then(|digits| digits.parse().ok()) {
            ensure!(self.tree.contains(id), "there is no message {reference}; /tree shows the ids");
            return Ok(self.tree.node(id));
        }
        let Ok(number) = reference.parse::<u32>() else {
            bail!("`{reference}` is neither a number from /history nor an id from /tree, such as m7");
        };
        let length = self.tree.length(self.head());
        let node = self.tree.ancestry(self.head()).find(|node| node.length == number);
        node.with_context(|| format!("there is no message {number}: this branch has {length} (see /history)"))
    }

    /// The current branch, and where the node or a copy of it stands there.
    fn locate(&self, id: NodeId) -> Result<(Vec<&Node>, usize)> {
        let path = self.path();
        let origin = self.tree.node(id).origin;
        let index =
            path.iter().position(|node| node.id == id).or_else(|| path.iter().rposition(|node| node.origin == origin));
        let index = index.with_context(|| format!("m{id} is on another branch; /tree m{id} goes there first"))?;
        Ok((path, index))
    }

    /// Whether a summary on the branch may repeat this message.
    pub fn is_summarised(&self, id: NodeId) -> bool {
        let Ok((path, index)) = self.locate(id) else { return false };
        path[index + 1..].iter().any(|node| node.message.role == Role::Summary)
            || earlier_summary_of(&path, index).is_some()
    }

    /// Replaces a message's prose. Its tool calls and attachments stay; its reasoning no longer applies.
    pub fn edit(&self, id: NodeId, text: &str) -> Result<Vec<Change>> {
        ensure!(!text.trim().is_empty(), "the new text is empty; /delete removes a message");
        let (path, index) = self.locate(id)?;
        let old = &path[index].message;
        let message = match old.results().next() {
            Some(result) => super::ToolResult { text: super::Text::new(text), ..result.clone() }.into(),
            None => {
                let attachments = old.parts.iter().filter(|part| part.attachment().is_some()).cloned();
                let calls =
                    old.parts.iter().filter(|part| matches!(part, Part::Call(_)) && old.incomplete_reason().is_none());
                Message::new(old.role, attachments.chain([Part::text(text)]).chain(calls.cloned()).collect())
            }
        };
        let mut chain = self.chain_before(&path, index);
        chain.say(path[index].frame, message);
        chain.relink(&without_repeats(&path[index + 1..], path[index]));
        Ok(chain.finish())
    }

    /// Ends the branch with a new version of a prompt, which keeps its attachments.
    pub fn rewrite_prompt(&self, id: NodeId, text: &str) -> Result<Vec<Change>> {
        ensure!(!text.trim().is_empty(), "the new text is empty, so nothing was sent");
        let (path, index) = self.locate(id)?;
        let old = &path[index].message;
        ensure!(old.role == Role::User, "m{id} is no prompt of yours");
        let attachments = old.parts.iter().filter(|part| part.attachment().is_some()).cloned();
        let mut chain = self.chain_before(&path, index);
        chain.prompt(self.top().id, Message::new(Role::User, attachments.chain([Part::text(text)]).collect()));
        Ok(chain.finish())
    }

    pub fn last_prompt(&self) -> Option<&Node> {
        self.tree.ancestry(self.head()).find(|node| node.message.role == Role::User)
    }

    /// Removes a message, with the results that answer it or the call that it answers.
    /// Returns the changes and how many messages go.
    pub fn delete(&self, id: NodeId) -> Result<(Vec<Change>, usize)> {
        let (path, index) = self.locate(id)?;
        let is_result = |node: &&&Node| node.message.role == Role::Tool;
        let target = &path[index].message;
        if target.role != Role::Tool {
            let results = path[index + 1..].iter().take_while(is_result).count();
            let mut chain = self.chain_before(&path, index);
            chain.relink(&without_repeats(&path[index + 1 + results..], path[index]));
            return Ok((chain.finish(), 1 + results));
        }
        let start = index.saturating_sub(1 + path[..index].iter().rev().take_while(is_result).count());
        let mut chain = self.chain_before(&path, start);
        let mut gone = 1;
        if start < index {
            let mut caller = (*path[start].message).clone();
            caller.parts.retain(|part| match part {
                Part::Call(call) => target.results().all(|result| result.call != call.id),
                Part::State(_) | Part::Reasoning(_) => false,
                _ => true,
            });
            if caller.has_text() || caller.calls().next().is_some() {
                chain.say(path[start].frame, caller);
            } else {
                gone += 1;
            }
            chain.relink(&path[start + 1..index]);
        }
        chain.relink(&without_repeats(&path[index + 1..], path[index]));
        Ok((chain.finish(), gone))
    }

    /// A prompt that was inherited is asked anew in this frame, so that a pop cannot bring back a reply alone.
    /// What pops have added to a turn that broke off waits until that turn has been finished.
    pub fn retry(&self) -> Result<Vec<Change>> {
        let top = self.top();
        let head = self.end_of_broken_turn().or(top.head);
        let point = self.tree.node(self.retry_point(head)?);
        let is_inherited = point.frame < top.first_id && point.message.role == Role::User;
        let mut chain = self.tree.chain(if is_inherited { point.parent } else { Some(point.id) });
        if is_inherited {
            chain.link(top.id, point);
        }
        if head != top.head {
            let joined = self.tree.ancestry(top.head).take_while(|node| Some(node.id) != head);
            let mut messages: Vec<NodeId> = joined.map(|node| node.id).collect();
            messages.reverse();
            chain.changes.push(Change::Wait(Waiting { messages, replace: false }.into()));
        }
        Ok(chain.finish())
    }

    /// Where the last turn broke off, if it did and only retained messages have come since.
    fn end_of_broken_turn(&self) -> Option<NodeId> {
        let end = self.tree.get(self.top().head_before_joins())?;
        let is_broken = self.tree.awaits_reply(Some(end.id)) || end.message.incomplete_reason().is_some();
        let is_on_branch =
            || self.tree.ancestry(self.head()).find(|node| node.id <= end.id).is_some_and(|node| node.id == end.id);
        (is_broken && is_on_branch()).then_some(end.id)
    }

    /// Where `/retry` asks again from: after the last tool result if the turn broke off there, so
    /// that no tool runs twice, and otherwise the last prompt.
    fn retry_point(&self, head: Option<NodeId>) -> Result<NodeId> {
        let mut nodes =
            self.tree.ancestry(head).skip_while(|node| node.message.incomplete_reason().is_some()).peekable();
        let node = nodes
            .next_if(|node| node.message.role == Role::Tool)
            .or_else(|| nodes.find(|node| node.message.role == Role::User));
        Ok(node.context("there is no prompt to retry")?.id)
    }

    /// The reply at the end of a branch, and those of its calls that have no result there.
    pub(super) fn open_calls(&self, head: Option<NodeId>) -> Option<(&Node, Vec<&Call>)> {
        let is_result = |node: &&Node| node.message.role == Role::Tool;
        let reply = self.tree.ancestry(head).find(|node| !is_result(node))?;
        // Results are stored in the order of their calls.
        let answered = self.tree.ancestry(head).take_while(is_result).count();
        let calls: Vec<&Call> = reply.message.calls().skip(answered).collect();
        (!calls.is_empty() && reply.message.incomplete_reason().is_none()).then_some((reply, calls))
    }

    /// Asides included, and the oldest first.
    pub fn frames_with_open_calls(&self) -> Vec<FrameId> {
        let asides = self.asides.keys().map(|id| self.frame(*id));
        let with_calls = self.frames().chain(asides).filter(|frame| self.open_calls(frame.head).is_some());
        let mut ids: Vec<FrameId> = with_calls.map(|frame| frame.id).collect();
        ids.sort_unstable();
        ids
    }

    /// The calls that were under way in a frame when the journal ended. A branch that was moved, forked or
    /// loaded may also end in a call, but that one had its result elsewhere.
    pub fn unfinished_calls(&self, frame: &Frame) -> Vec<&Call> {
        let Some((reply, calls)) = self.open_calls(frame.head) else { return Vec::new() };
        let has_gone_on = self.tree.nodes().iter().any(|node| node.parent == frame.head);
        let was_asked_for = self.requests.iter().rev().any(|(_, request)| request.head == reply.parent);
        if has_gone_on || !was_asked_for || reply.origin != reply.id { Vec::new() } else { calls }
    }

    /// The end of the branch without the exchange that a model is still working on.
    pub fn head_before_open_exchange(&self) -> Option<NodeId> {
        let is_open = self.tree.awaits_reply(self.head()) || !self.unfinished_calls(self.top()).is_empty();
        match self.last_prompt() {
            Some(prompt) if is_open => prompt.parent,
            _ => self.head(),
        }
    }

    pub fn is_unanswered(&self) -> bool {
        self.tree.awaits_reply(self.end_of_broken_turn().or(self.head()))
    }

    /// The last exchange's prompt and final reply, to take to another session.
    pub fn last_outline(&self) -> Vec<Message> {
        outline(&self.tree.tail(self.head(), 1)).into_iter().map(super::Returned::into_message).collect()
    }
}

impl Message {
    /// For a copy in another history, where the reported prompt size would mislead.
    pub fn without_usage(mut self) -> Self {
        if let Some(reply) = &mut self.reply {
            reply.usage = None;
        }
        self
    }

    /// What `/edit` and `/copy` work on.
    pub fn editable(&self) -> String {
        self.results().next().map_or_else(|| self.text(), |result| result.text.get()).into_owned()
    }
}
