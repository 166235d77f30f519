//! What a pop brings back, and how it joins the parent.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::tree::back_to;
use super::{Change, Frame, FrameId, Message, Node, NodeId, Part, Record, Retain, Retained, Role, Session, Waiting};

/// A message on its way to another frame or session.
pub enum Returned<'a> {
    Same(&'a Node),
    New(Message),
}

impl Returned<'_> {
    pub fn into_message(self) -> Message {
        match self {
            Returned::Same(node) => (*node.message).clone(),
            Returned::New(message) => message,
        }
    }

    pub fn message(&self) -> &Message {
        match self {
            Returned::Same(node) => &node.message,
            Returned::New(message) => message,
        }
    }
}

/// What the top frame is to give back.
pub struct Pop<'a> {
    pub returned: Vec<Returned<'a>>,
    /// The messages that `returned` was drawn from.
    covered: Vec<&'a Node>,
    retain: Option<Retain>,
    pub replace: bool,
}

/// A reply's prose without its tool calls, which would otherwise arrive unanswered.
fn prose(node: &Node) -> Returned<'_> {
    if node.message.calls().next().is_none() {
        return Returned::Same(node);
    }
    Returned::New(Message::new(Role::Assistant, node.message.texts().cloned().map(Part::Text).collect()))
}

fn is_prompt(node: &Node) -> bool {
    node.message.role == Role::User
}

/// Those exchanges, whole, that have such a message.
fn exchanges_with<'a>(nodes: &[&'a Node], is_wanted: impl Fn(&Node) -> bool) -> Vec<&'a Node> {
    let exchanges = nodes.chunk_by(|_, next| !is_prompt(next));
    exchanges.filter(|exchange| exchange.iter().any(|node| is_wanted(node))).flatten().copied().collect()
}

/// The first user message of `nodes` and their last reply.
pub(super) fn outline<'a>(nodes: &[&'a Node]) -> Vec<Returned<'a>> {
    let prompt = nodes.iter().find(|node| is_prompt(node)).map(|node| Returned::Same(node));
    let reply = nodes.iter().rfind(|node| node.message.is_answer()).map(|node| prose(node));
    prompt.into_iter().chain(reply).collect()
}

impl Session {
    /// The top frame's messages that `retain` draws on, oldest first. `afresh` disregards its earlier pops.
    pub fn retainable(&self, retain: Retain, afresh: bool) -> Vec<&Node> {
        let own = match retain {
            Retain::None => return Vec::new(),
            Retain::LastFull | Retain::LastOutline => back_to(self.tree.own(self.top()), is_prompt),
            Retain::Session | Retain::SessionOutline | Retain::Summary => self.tree.own_in_order(self.top()),
        };
        let earlier = &self.top().retained;
        if afresh || earlier.is_empty() {
            return own;
        }
        // One that the parent has edited since counts as brought back, too.
        let visibility = self.visibility();
        let covers = earlier.iter().flat_map(|retained| &retained.covers).filter(|id| self.tree.contains(**id));
        let covered: HashSet<NodeId> =
            covers.filter_map(|id| Some(visibility.version(self.tree.node(*id))?.origin)).collect();
        let new = exchanges_with(&own, |node| !covered.contains(&node.origin));
        if !new.is_empty() {
            return new;
        }
        // With nothing new, the user must be after what the parent lacks, such as the words that a summary left out.
        let present = self.origins_in_parent(&own);
        let is_lacking = |node: &Node| !present.contains(&node.origin);
        match retain {
            Retain::LastOutline => exchanges_with(&own, |node| {
                is_lacking(node) && node.message.calls().next().is_none() && node.message.role != Role::Tool
            }),
            Retain::SessionOutline | Retain::Summary if own.first().is_some_and(|first| is_lacking(first)) => own,
            Retain::SessionOutline | Retain::Summary => Vec::new(),
            _ => exchanges_with(&own, is_lacking),
        }
    }

    /// Those of these messages that the parent holds or waits for.
    fn origins_in_parent(&self, nodes: &[&Node]) -> HashSet<NodeId> {
        let Ok(parent) = self.parent() else { return HashSet::new() };
        let oldest = nodes.iter().map(|node| node.origin).min().unwrap_or(NodeId::MAX);
        let newest = nodes.iter().map(|node| node.origin).max().unwrap_or(0);
        let on_branch = self.tree.ancestry(parent.head).take_while(|node| node.id >= oldest);
        let waiting = parent.waiting.iter().flat_map(|waiting| &waiting.messages).map(|id| self.tree.node(*id));
        let origins = on_branch.chain(waiting).map(|node| node.origin);
        origins.filter(|origin| (oldest..=newest).contains(origin)).collect()
    }

    /// `covered` is what [`Session::retainable`] gave, and `summary` its summary, for [`Retain::Summary`].
    pub fn plan_pop<'a>(
        retain: Retain,
        covered: Vec<&'a Node>,
        replace: bool,
        summary: Option<&str>,
    ) -> Result<Pop<'a>> {
        let returned: Vec<Returned> = match retain {
            Retain::None | Retain::LastFull | Retain::Session => covered.iter().copied().map(Returned::Same).collect(),
            Retain::LastOutline | Retain::SessionOutline => outline(&covered),
            Retain::Summary => {
                let prompt = covered.iter().copied().find(|node| is_prompt(node)).map(Returned::Same);
                prompt.into_iter().chain(summary.map(|text| Returned::New(Message::assistant(text)))).collect()
            }
        };
        ensure!(
            !(replace && retain != Retain::None && returned.is_empty()),
            "nothing was said since the push, so replace=yes would only empty the parent; nothing changed"
        );
        Ok(Pop { returned, covered, retain: Some(retain), replace })
    }

    pub fn last_own_answer(&self) -> Option<&Node> {
        self.tree.own(self.top()).find(|node| node.message.is_answer())
    }

    pub fn plan_transform(&self, prefix: &str, response: &str, replace: bool) -> Result<Pop<'_>> {
        let reply = self.last_own_answer().context("there is no reply since the push to transform; nothing changed")?;
        let prompt = Message::user(&format!("{prefix}{}", reply.message.text()));
        let returned = vec![Returned::New(prompt), Returned::New(Message::assistant(response))];
        Ok(Pop { returned, covered: self.retainable(Retain::LastFull, true), retain: None, replace })
    }

    /// While the parent is at work, what is retained waits for the end of its turn.
    pub fn pop(&self, pop: Pop, is_parent_at_work: bool) -> Result<Vec<Change>> {
        let parent = self.parent()?;
        let mut changes = vec![Change::Pop];
        if !pop.returned.is_empty() {
            let covers = pop.covered.iter().map(|node| node.origin).collect();
            changes.push(Change::Retained(Retained { retain: pop.retain, count: pop.returned.len(), covers }.into()));
        } else if !pop.replace {
            return Ok(changes);
        }
        changes.extend(if is_parent_at_work { self.wait_for_turn(pop) } else { self.join_at_once(parent, pop) });
        Ok(changes)
    }

    fn join_at_once(&self, parent: &Frame, pop: Pop) -> Vec<Change> {
        let mut chain = self.tree.chain(parent.head.filter(|_| !pop.replace));
        for message in pop.returned {
            match message {
                Returned::Same(node) => chain.link(parent.id, node),
                Returned::New(message) => drop(chain.say(parent.id, message)),
            }
        }
        chain.changes.push(Change::Join(chain.head));
        chain.changes
    }

    /// A message that is new is stored past the end of the child's branch.
    fn wait_for_turn(&self, pop: Pop) -> Vec<Change> {
        let mut chain = self.tree.chain(self.head());
        let mut messages = Vec::new();
        for message in pop.returned {
            messages.push(match message {
                Returned::Same(node) => node.id,
                Returned::New(message) => chain.say(self.top().id, message),
            });
        }
        chain.changes.push(Change::Wait(Waiting { messages, replace: pop.replace }.into()));
        chain.changes
    }

    pub fn frames_with_waiting(&self) -> Vec<FrameId> {
        self.frames().filter(|frame| !frame.waiting.is_empty()).map(|frame| frame.id).collect()
    }

    /// For a copy of a journal that nobody writes: a turn that was under way has ended with its process.
    pub fn join_all_waiting(&mut self) {
        for frame in self.frames_with_waiting() {
            self.apply(Record { frame: Some(frame), ..Record::new(self.updated, self.join_waiting(frame)) });
        }
    }

    /// The changes that add to a frame all that waits for it. They are none if nothing does.
    pub fn join_waiting(&self, frame: FrameId) -> Vec<Change> {
        let frame = self.frame(frame);
        if frame.waiting.is_empty() {
            return Vec::new();
        }
        let mut chain = self.tree.chain(frame.head);
        for waiting in &frame.waiting {
            if waiting.replace {
                chain.head = None;
            }
            for id in &waiting.messages {
                chain.link(frame.id, self.tree.node(*id));
            }
        }
        chain.changes.push(Change::Join(chain.head));
        chain.changes
    }
}

impl Frame {
    pub fn waiting_messages(&self) -> usize {
        self.waiting.iter().map(|waiting| waiting.messages.len()).sum()
    }
}
