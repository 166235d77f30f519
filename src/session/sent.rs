//! The messages of a request, as they are sent: trimmed, and with what digress adds.

use std::borrow::Cow;

use super::compaction::summary_after_its_turn;
use super::recall::span_of_ids;
use super::{Api, Message, ModelRequest, Node, Part, RECALL_TOOL, Role, Setup, Tree};

impl Tree {
    /// The context of the request's head. Its own prompt, if it has one, is not among them.
    pub fn as_sent<'a>(&'a self, setup: &Setup, request: &ModelRequest) -> Vec<(&'a Node, Option<Box<Message>>)> {
        let nodes = self.context(request.head);
        let summary = self.summary_as_sent(&nodes, setup);
        let trimmed = |node| self.trimmed(node, request.trimmed, setup.api).map(Box::new);
        let mut sent: Vec<_> = nodes.into_iter().map(|node| (node, trimmed(node))).collect();
        if let Some(summary) = summary {
            sent[0].1 = Some(summary.into());
        }
        sent
    }

    /// The messages as plain text, with the first `trimmed` of their branch trimmed.
    pub fn transcript(&self, nodes: &[&Node], trimmed: u32) -> String {
        let mut text = String::new();
        for node in nodes {
            let changed = self.trimmed(node, trimmed, Api::default());
            text += &format!(
                "{}: {}\n\n",
                node.message.role.name(),
                changed.as_ref().unwrap_or(&node.message).transcript()
            );
        }
        text
    }

    /// The ids are added only now, since a fork or a load numbers the messages anew.
    fn summary_as_sent(&self, context: &[&Node], setup: &Setup) -> Option<Message> {
        let first = context.first().filter(|first| first.message.role == Role::Summary)?;
        let mut summary = summary_after_its_turn(context).map_or(Cow::Borrowed(&*first.message), Cow::Owned);
        if setup.tools.iter().any(|tool| tool.name == RECALL_TOOL)
            && let Some((first, last)) = span_of_ids(self.ancestry(first.parent))
        {
            let ids =
                format!("(It covers the messages m{first}-m{last}. {RECALL_TOOL} lists them, or returns any one.)");
            summary.to_mut().parts.insert(0, Part::text(&ids));
        }
        Some(summary.into_owned())
    }
}
