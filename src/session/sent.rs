//! The messages of a request, as they are sent: trimmed, and with what digress adds.

use std::borrow::Cow;

use super::compaction::summary_after_its_turn;
use super::{Message, ModelRequest, Node, Part, RECALL_TOOL, Role, Setup, Tree};

impl Tree {
    /// The context of the request's head. Its own prompt, if it has one, is not among them.
    pub fn as_sent<'a>(&'a self, setup: &Setup, request: &ModelRequest) -> Vec<(&'a Node, Option<Box<Message>>)> {
        let nodes = self.context(request.head);
        let summary = self.summary_as_sent(&nodes, setup);
        let trimmed = |node: &Node| if node.length <= request.trimmed { self.trimmed(node, setup.api) } else { None };
        let mut sent: Vec<_> = nodes.into_iter().map(|node| (node, trimmed(node).map(Box::new))).collect();
        if let Some(summary) = summary {
            sent[0].1 = Some(summary.into());
        }
        sent
    }

    /// The ids are added only now, since a fork or a load numbers the messages anew.
    fn summary_as_sent(&self, context: &[&Node], setup: &Setup) -> Option<Message> {
        let first = context.first().filter(|first| first.message.role == Role::Summary)?;
        let mut summary = summary_after_its_turn(context).map_or(Cow::Borrowed(&*first.message), Cow::Owned);
        if setup.tools.iter().any(|tool| tool.name == RECALL_TOOL)
            && let Some((first, last)) = self.ids_up_to(first.parent)
        {
            let ids =
                format!("(It covers the messages m{first}-m{last}. {RECALL_TOOL} lists them, or returns any one.)");
            summary.to_mut().parts.insert(0, Part::text(&ids));
        }
        Some(summary.into_owned())
    }
}
