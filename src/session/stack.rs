//! Starting a child frame: anew, out of the last exchanges, or beside the stack.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::tree::{Chain, back_to};
use super::{
    Change, DigressionKind, Frame, FrameId, LoadedDigression, Message, ModelName, Node, NodeId, Part, Prompts, Role,
    Session, Settings, Tools, Tree,
};

/// It stands where the reply would, so that the history before it is sent just as the parent sends it.
const ANSWERED_ELSEWHERE: &str = "[The request above is being answered elsewhere, in the main conversation, and is \
                                  not to be worked on here. What follows is a side question.]";

const HANDED_TO_HELPER: &str = "[A part of the request above has been handed to a helper, and from here on I am that \
                                helper. I do only the task that follows, and my last reply is all that goes back.]";

#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    /// The parent's settings under another agent, to start from.
    pub agent: Option<Settings>,
    pub keep_tools: bool,
    pub keep_prompts: bool,
    pub keep_history: bool,
    pub system: Option<String>,
    pub model: Option<ModelName>,
    /// How many of the parent's last exchanges become the child's own.
    pub back: Option<usize>,
    pub is_private: bool,
    /// The child's first message.
    pub text: Option<String>,
    /// What that mentions.
    pub files: Vec<Part>,
}

impl Default for Push {
    fn default() -> Self {
        Self {
            agent: None,
            keep_tools: true,
            keep_prompts: true,
            keep_history: true,
            system: None,
            model: None,
            back: None,
            is_private: false,
            text: None,
            files: Vec::new(),
        }
    }
}

impl Tree {
    /// What `frame` said, loaded or was brought, newest first. Frames are numbered as they are
    /// pushed, so whatever it inherited has a lower number.
    pub fn own<'a>(&'a self, frame: &Frame) -> impl Iterator<Item = &'a Node> + use<'a> {
        let id = frame.first_id;
        self.ancestry(frame.head)
            .filter(|node| !matches!(node.message.role, Role::Summary | Role::Note))
            .take_while(move |node| node.frame >= id)
    }

    /// The same, oldest first.
    pub fn own_in_order(&self, frame: &Frame) -> Vec<&Node> {
        back_to(self.own(frame), |_| false)
    }
}

impl Session {
    pub fn next_frame_id(&self) -> FrameId {
        self.last_frame + 1
    }

    /// `is_at_work` says that the top frame has a turn under way, which will go on.
    pub fn push(&self, push: Push, is_at_work: bool) -> Result<Vec<Change>> {
        let mut child = push.agent.unwrap_or_else(|| self.settings().clone());
        if !push.keep_tools {
            child.tools = Tools::default();
        }
        if !push.keep_prompts {
            child.prompts = Prompts { hide_configured: true, ..Prompts::default() };
        }
        if !push.keep_history {
            child.plan.clear();
        }
        child.system = push.system.map(Into::into).or(child.system);
        child.model = push.model.unwrap_or(child.model);

        let id = self.next_frame_id();
        let moved = push.back.map(|count| self.last_exchanges(count)).transpose()?.unwrap_or_default();
        let mut changes = Vec::new();
        let mut chain = match moved.first() {
            Some(first) => {
                changes.push(Change::Head(first.parent));
                self.tree.chain(first.parent)
            }
            None => self.start_of_child(id, is_at_work),
        };
        if !push.keep_history {
            chain = self.tree.chain(None);
        }
        for node in moved {
            chain.link(id, node);
        }
        if let Some(text) = &push.text {
            changes.extend(self.detach_older_versions(&push.files));
            chain.prompt(id, Message::prompt(text, push.files));
        }
        changes.push(Change::Push(id));
        changes.extend(push.is_private.then_some(Change::Private(true)));
        changes.extend(self.settings().changes_to(&child));
        if chain.head != self.head() {
            changes.extend(chain.finish());
        }
        Ok(changes)
    }

    /// Asks in a frame of its own, the next, which leaves the stack at once.
    pub fn aside(&self, model: Option<ModelName>, question: Message, is_at_work: bool) -> Vec<Change> {
        let id = self.next_frame_id();
        let mut chain = self.start_of_child(id, is_at_work);
        chain.say(id, question);
        let mut changes = vec![Change::Push(id)];
        changes.extend(model.map(Change::Model));
        changes.extend(chain.finish());
        changes.push(Change::SetAside);
        changes
    }

    /// Asks each model in a frame of its own, off the stack. The frames are the next ones, in order.
    pub fn attempts(&self, models: &[ModelName], prompt: &Message, is_private: bool) -> Vec<Change> {
        // The head stays, but the attempts' work must count as this frame's turn.
        let mut changes = vec![Change::Head(self.head()), Change::Choices(Vec::new())];
        let mut chain = self.tree.chain(self.head());
        for (id, model) in (self.next_frame_id()..).zip(models) {
            chain.head = self.head();
            chain.say(id, prompt.clone());
            changes.extend([Change::Push(id), Change::Model(model.clone()), Change::Private(is_private)]);
            changes.append(&mut chain.changes);
            changes.extend([Change::Head(chain.head), Change::SetAside]);
        }
        changes
    }

    /// Starts a helper from the history of a frame that is at work. It is the next frame, and never on the stack.
    pub fn helper(&self, parent: &Frame, settings: Arc<Settings>, task: &str) -> Vec<Change> {
        let id = self.next_frame_id();
        let mut chain = self.after_last_step(parent.head, id, HANDED_TO_HELPER);
        let head = chain.say(id, Message::user(task));
        chain.changes.push(Change::Digression(Box::new(LoadedDigression {
            frame: id,
            parent: parent.first_id,
            from: parent.head,
            head,
            kind: DigressionKind::Helper,
            settings,
            retained: Vec::new(),
        })));
        chain.changes
    }

    fn start_of_child(&self, id: FrameId, is_at_work: bool) -> Chain {
        if is_at_work {
            self.after_last_step(self.head(), id, ANSWERED_ELSEWHERE)
        } else {
            self.tree.chain(self.head())
        }
    }

    /// During a turn, a child's history ends with the last finished step, and with a note in place of the reply.
    fn after_last_step(&self, head: Option<NodeId>, child: FrameId, note: &str) -> Chain {
        let head = self.open_calls(head).map_or(head, |(reply, _)| reply.parent);
        let mut chain = self.tree.chain(head);
        if self.tree.awaits_reply(head) {
            chain.say(child, Message::new(Role::Note, vec![Part::text(note)]));
        }
        chain
    }

    /// Oldest first. They must all be the top frame's own, and come after its last summary.
    fn last_exchanges(&self, count: usize) -> Result<Vec<&Node>> {
        ensure!(count > 0, "back must be at least 1; nothing changed");
        let mut found = 0;
        let mut limit = "this frame has";
        for node in self.tree.ancestry(self.head()) {
            if node.message.role == Role::Summary {
                limit = "a summary stands for what came before, and after it this frame has";
                break;
            }
            if node.frame < self.top().first_id {
                limit = "the rest is inherited, and of its own this frame has";
                break;
            }
            found += usize::from(node.message.role == Role::User);
            if found == count {
                return Ok(self.tree.tail(self.head(), count));
            }
        }
        let noun = if found == 1 { "exchange" } else { "exchanges" };
        bail!("back={count} goes too far: {limit} {found} {noun}; nothing changed")
    }

    pub fn parent(&self) -> Result<&Frame> {
        self.frames().nth(1).context("nothing to pop: this is the session's first frame (/push starts another)")
    }
}
