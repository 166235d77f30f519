//! `ID.reply`: the replies that are streaming, so that a crash loses only their last moment.
//!
//! It is a file of its own, and goes when they end. So the journal holds each reply once, and in one piece.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::format::json_line;
use crate::os::files;
use crate::session::{Api, Change, FrameId, Message, Node, NodeId, Part, Record, Reply, Role, Session, Stop, Text};

/// What a reply becomes in its session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyUse {
    /// The frame's next message.
    History,
    /// A summary or a title, which is not written down as it arrives.
    Summary,
    /// One answer of a comparison.
    Choice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyOrigin {
    /// Its request's number in the session.
    pub step: usize,
    pub parent: Option<NodeId>,
    /// The stored reply's id is no lower than this.
    pub lowest_id: NodeId,
    pub frame: FrameId,
    pub model: String,
    pub api: Api,
    #[serde(rename = "use")]
    pub used_as: ReplyUse,
}

/// One line of the file holds what has arrived since the last.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnfinishedReply {
    pub origin: ReplyOrigin,
    pub reasoning: String,
    pub text: String,
}

fn path_beside(journal: &Path) -> PathBuf {
    journal.with_extension("reply")
}

pub fn append(journal: &Path, piece: &UnfinishedReply) -> io::Result<()> {
    // A line that a full disk cut short must not spoil this one.
    let mut line = b"\n".to_vec();
    serde_json::to_writer(&mut line, piece)?;
    files::private().append(true).create(true).open(path_beside(journal))?.write_all(&line)
}

pub fn remove(journal: &Path) -> io::Result<()> {
    match std::fs::remove_file(path_beside(journal)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

pub fn read(journal: &Path) -> Vec<UnfinishedReply> {
    let bytes = std::fs::read(path_beside(journal)).unwrap_or_default();
    let mut replies: Vec<UnfinishedReply> = Vec::new();
    for line in bytes.split(|byte| *byte == b'\n') {
        let Ok(piece) = json_line::parse::<UnfinishedReply>(line) else { continue };
        match replies.iter_mut().find(|reply| reply.origin == piece.origin) {
            Some(reply) => {
                reply.reasoning.push_str(&piece.reasoning);
                reply.text.push_str(&piece.text);
            }
            None => replies.push(piece),
        }
    }
    replies
}

impl UnfinishedReply {
    /// The record that stores it, unless the session has it or has no place for it.
    pub fn as_cut_off(&self, session: &Session) -> Option<Record> {
        let origin = &self.origin;
        let has_parent = origin.parent.is_none_or(|parent| session.tree.contains(parent));
        if !has_parent || session.tree.nodes().iter().any(|node| self.is_stored_as(node)) {
            return None;
        }
        let frame = session.frame(origin.frame);
        let mut chain = session.tree.chain(origin.parent);
        let id = chain.say(origin.frame, self.message());
        if origin.used_as == ReplyUse::History && frame.head == origin.parent {
            chain.changes.push(Change::Head(Some(id)));
        }
        let named_frame = (frame.id != session.top().id).then_some(frame.id);
        Some(Record { frame: named_frame, ..Record::new(session.updated, chain.changes) })
    }

    fn is_stored_as(&self, node: &Node) -> bool {
        let origin = &self.origin;
        let is_in_its_place = node.id >= origin.lowest_id && node.parent == origin.parent;
        is_in_its_place
            && node.message.reply.as_ref().is_some_and(|reply| reply.model == origin.model)
            && node.message.text().starts_with(self.text.trim_end())
    }

    fn message(&self) -> Message {
        let mut parts = Vec::new();
        if !self.reasoning.is_empty() {
            parts.push(Part::Reasoning(Text::new(&self.reasoning)));
        }
        if !self.text.is_empty() {
            parts.push(Part::text(&self.text));
        }
        let model = self.origin.model.clone();
        let reply = Reply { model, api: self.origin.api, stop: Stop::CutOff, usage: None, bound: None };
        Message { role: Role::Assistant, parts, reply: Some(Box::new(reply)) }
    }
}
