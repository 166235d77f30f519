//! Push, pop, and what a pop brings back.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::tree::back_to;
use super::{Change, Frame, Message, ModelName, Node, Part, Prompts, Role, Session, Tools, Tree};

#[derive(Clone, Debug, PartialEq)]
pub struct Push {
    pub keep_tools: bool,
    pub keep_prompts: bool,
    pub keep_history: bool,
    pub system: Option<String>,
    pub model: Option<ModelName>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retain {
    #[default]
    None,
    LastFull,
    LastOutline,
    Session,
    SessionOutline,
    Summary,
}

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

/// The first user message of `nodes` and their last reply.
pub(super) fn outline<'a>(nodes: &[&'a Node]) -> Vec<Returned<'a>> {
    let prompt = nodes.iter().find(|node| is_prompt(node)).map(|node| Returned::Same(node));
    let reply = nodes.iter().rfind(|node| node.message.is_answer()).map(|node| prose(node));
    prompt.into_iter().chain(reply).collect()
}

impl Tree {
    /// What `frame` said, loaded or was brought, newest first. Frames are numbered as they are
    /// pushed, so whatever it inherited has a lower number.
    pub fn own<'a>(&'a self, frame: &Frame) -> impl Iterator<Item = &'a Node> + use<'a> {
        let id = frame.id;
        self.ancestry(frame.head)
            .filter(|node| node.message.role != Role::Summary)
            .take_while(move |node| node.frame >= id)
    }
}

impl Session {
    pub fn push(&self, push: Push) -> Vec<Change> {
        let mut child = self.settings().clone();
        if !push.keep_tools {
            child.tools = Tools::default();
        }
        if !push.keep_prompts {
            child.prompts = Prompts { hide_configured: true, ..Prompts::default() };
        }
        child.system = push.system.map(Into::into).or(child.system);
        child.model = push.model.unwrap_or(child.model);
        let mut changes = vec![Change::Push(self.last_frame + 1)];
        if !push.keep_history {
            child.plan.clear();
            changes.push(Change::Head(None));
        }
        changes.extend(self.settings().changes_to(&child));
        changes
    }

    pub fn parent(&self) -> Result<&Frame> {
        self.frames().nth(1).context("nothing to pop: this is the session's first frame (/push starts another)")
    }

    /// All of the current frame's own messages, oldest first.
    pub fn own(&self) -> Vec<&Node> {
        back_to(self.tree.own(self.top()), |_| false)
    }

    /// `summary` is the child's summary, for [`Retain::Summary`].
    pub fn retained(&self, retain: Retain, summary: Option<&str>) -> Vec<Returned<'_>> {
        let last_exchange = || back_to(self.tree.own(self.top()), is_prompt);
        match retain {
            Retain::None => Vec::new(),
            Retain::LastFull => last_exchange().into_iter().map(Returned::Same).collect(),
            Retain::LastOutline => outline(&last_exchange()),
            Retain::Session => self.own().into_iter().map(Returned::Same).collect(),
            Retain::SessionOutline => outline(&self.own()),
            Retain::Summary => {
                let prompt = self.own().into_iter().find(|node| is_prompt(node)).map(Returned::Same);
                prompt.into_iter().chain(summary.map(|text| Returned::New(Message::assistant(text)))).collect()
            }
        }
    }

    /// Returns the changes, and how many messages the parent gains.
    pub fn pop(&self, retain: Retain, replace: bool, summary: Option<&str>) -> Result<(Vec<Change>, usize)> {
        let parent = self.parent()?;
        let returned = self.retained(retain, summary);
        ensure!(
            !(replace && retain != Retain::None && returned.is_empty()),
            "nothing was said since the push, so replace=yes would only empty the parent; nothing changed"
        );
        let count = returned.len();
        Ok((self.pop_with(parent, returned, replace), count))
    }

    pub fn pop_and_transform(&self, prefix: &str, response: &str, replace: bool) -> Result<Vec<Change>> {
        let parent = self.parent()?;
        let reply = self.tree.own(self.top()).find(|node| node.message.is_answer());
        let reply = reply.context("there is no reply since the push to transform; nothing changed")?;
        let prompt = Message::user(&format!("{prefix}{}", reply.message.text()));
        Ok(self.pop_with(parent, vec![Returned::New(prompt), Returned::New(Message::assistant(response))], replace))
    }

    fn pop_with(&self, parent: &Frame, returned: Vec<Returned>, replace: bool) -> Vec<Change> {
        let mut chain = self.tree.chain(parent.head.filter(|_| !replace));
        chain.changes.push(Change::Pop);
        for message in returned {
            match message {
                Returned::Same(node) => chain.link(parent.id, node),
                Returned::New(message) => drop(chain.say(parent.id, message)),
            }
        }
        chain.finish()
    }
}
