//! Mending a history. Each change grows a new branch; the old one stays in the tree.

use anyhow::{Context, Result, bail, ensure};

use super::stack::outline;
use super::{Call, Change, Message, Node, NodeId, Part, Role, Session};

/// A summary repeats all that came before it, so it cannot outlast a change to any of that.
fn without_summaries<'a>(nodes: &[&'a Node]) -> Vec<&'a Node> {
    nodes.iter().copied().filter(|node| node.message.role != Role::Summary).collect()
}

impl Session {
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

    /// Whether a summary further down the branch stands in for this message.
    pub fn is_summarised(&self, id: NodeId) -> bool {
        let Ok((path, index)) = self.locate(id) else { return false };
        path[index + 1..].iter().any(|node| node.message.role == Role::Summary)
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
        let mut chain = self.tree.chain(path[index].parent);
        chain.say(path[index].frame, message);
        chain.relink(&without_summaries(&path[index + 1..]));
        Ok(chain.finish())
    }

    /// Removes a message, with the results that answer it or the call that it answers.
    /// Returns the changes and how many messages go.
    pub fn delete(&self, id: NodeId) -> Result<(Vec<Change>, usize)> {
        let (path, index) = self.locate(id)?;
        let is_result = |node: &&&Node| node.message.role == Role::Tool;
        let target = &path[index].message;
        if target.role != Role::Tool {
            let results = path[index + 1..].iter().take_while(is_result).count();
            let mut chain = self.tree.chain(path[index].parent);
            chain.relink(&without_summaries(&path[index + 1 + results..]));
            return Ok((chain.finish(), 1 + results));
        }
        let start = index.saturating_sub(1 + path[..index].iter().rev().take_while(is_result).count());
        let mut chain = self.tree.chain(path[start].parent);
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
        chain.relink(&without_summaries(&path[index + 1..]));
        Ok((chain.finish(), gone))
    }

    /// A prompt that was inherited is asked anew in this frame, so that a pop cannot bring back a reply alone.
    pub fn retry(&self) -> Result<Vec<Change>> {
        let point = self.tree.node(self.retry_point()?);
        let is_inherited = point.frame < self.top().id && point.message.role == Role::User;
        let mut chain = self.tree.chain(if is_inherited { point.parent } else { Some(point.id) });
        if is_inherited {
            chain.link(self.top().id, point);
        }
        Ok(chain.finish())
    }

    /// Where `/retry` asks again from: after the last tool result if the turn broke off there, so
    /// that no tool runs twice, and otherwise the last prompt.
    fn retry_point(&self) -> Result<NodeId> {
        let mut nodes =
            self.tree.ancestry(self.head()).skip_while(|node| node.message.incomplete_reason().is_some()).peekable();
        let node = nodes
            .next_if(|node| node.message.role == Role::Tool)
            .or_else(|| nodes.find(|node| node.message.role == Role::User));
        Ok(node.context("there is no prompt to retry")?.id)
    }

    /// The calls that were under way when the journal ended. A branch that was moved, forked or
    /// loaded may also end in a call, but that one had its result elsewhere.
    pub fn unfinished_calls(&self) -> Vec<&Call> {
        let is_newest = self.head() == self.tree.nodes().last().map(|node| node.id);
        let is_result = |node: &&Node| node.message.role == Role::Tool;
        let Some(reply) = self.tree.ancestry(self.head()).find(|node| !is_result(node)) else { return Vec::new() };
        let was_asked_for = self.requests.iter().rev().any(|(_, request)| request.head == reply.parent);
        if !is_newest || !was_asked_for || reply.origin != reply.id || reply.message.incomplete_reason().is_some() {
            return Vec::new();
        }
        // Results are stored in the order of their calls.
        let answered = self.tree.ancestry(self.head()).take_while(is_result).count();
        reply.message.calls().skip(answered).collect()
    }

    /// The end of the branch without the exchange that a model is still working on.
    pub fn head_before_open_exchange(&self) -> Option<NodeId> {
        let is_open = self.is_unanswered() || !self.unfinished_calls().is_empty();
        let prompt = self.tree.ancestry(self.head()).find(|node| node.message.role == Role::User);
        match prompt {
            Some(prompt) if is_open => prompt.parent,
            _ => self.head(),
        }
    }

    pub fn is_unanswered(&self) -> bool {
        self.tree.get(self.head()).is_some_and(|node| matches!(node.message.role, Role::User | Role::Tool))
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
