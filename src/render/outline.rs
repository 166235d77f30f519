//! A branch or a whole tree, one message to a line.

use std::collections::HashSet;

use crate::session::{Message, Node, NodeId, Part, Role, Session, one_line};
use crate::{tool, words};

const GIST_LENGTH: usize = 60;
/// Past this, deeper branches are drawn at the same margin.
const DEEPEST_INDENT: usize = 12;
const EMPTY: &str = "Nothing has been said yet.";

pub fn gist(message: &Message) -> String {
    let part = |part: &Part| match part {
        Part::Text(text) => Some(one_line(&text.get(), GIST_LENGTH)),
        Part::Call(call) => Some(format!("→ {}", tool::summary(call))),
        Part::Result(result) => {
            Some(format!("{} ({}): {}", result.name, result.outcome.name(), one_line(&result.text.get(), GIST_LENGTH)))
        }
        _ => part.attachment().map(|name| format!("[{name}]")),
    };
    let text = one_line(&message.parts.iter().filter_map(part).collect::<Vec<_>>().join(" "), GIST_LENGTH);
    message.shortfall().map_or(text.clone(), |shortfall| format!("{text} [{shortfall}]"))
}

pub fn history(session: &Session) -> String {
    let path = session.path();
    let row = |node: &&Node| {
        let next = path.get(node.length as usize);
        let is_unanswered = node.message.role == Role::User && next.is_none_or(|next| next.message.role == Role::User);
        [
            node.length.to_string(),
            node.message.role.name().into(),
            gist(&node.message) + if is_unanswered { " [unanswered]" } else { "" },
        ]
    };
    if path.is_empty() { EMPTY.into() } else { words::columns(path.iter().map(row)) }
}

pub struct TreeRow {
    pub id: NodeId,
    /// The lines to the left of the message.
    pub margin: String,
    /// What kind of side branch starts here, if one does.
    pub opens: Option<&'static str>,
    pub is_on_branch: bool,
}

/// Each line of talk runs straight down; what leaves it is indented, before the line goes on.
pub fn tree(session: &Session) -> Vec<TreeRow> {
    let nodes = session.tree.nodes();
    let mut children = vec![Vec::new(); nodes.len() + 1];
    nodes.iter().for_each(|node| children[node.parent.unwrap_or(0) as usize].push(node));
    let branch: HashSet<_> = session.tree.ancestry(session.head()).map(|node| node.id).collect();
    let asides: HashSet<_> = session.asides().filter_map(|head| Some(session.tree.tail(head, 1).first()?.id)).collect();
    let (mut rows, mut stack) = (Vec::new(), vec![(None::<&Node>, 0, None)]);
    while let Some((node, depth, opens)) = stack.pop() {
        let is_on_branch = node.is_none_or(|node| branch.contains(&node.id));
        let margin = "│ ".repeat(usize::min(depth, DEEPEST_INDENT) - usize::from(opens.is_some()))
            + if opens.is_some() { "├─" } else { "" };
        rows.extend(node.map(|node| TreeRow { id: node.id, margin, opens, is_on_branch }));
        let (below, frame) = (&children[node.map_or(0, |node| node.id as usize)], node.map_or(0, |node| node.frame));
        let goes_on = |child: &&&Node| {
            if is_on_branch { branch.contains(&child.id) } else { child.frame <= frame && !asides.contains(&child.id) }
        };
        let straight = below.iter().rfind(goes_on);
        stack.extend(straight.map(|child| (Some(*child), depth, None)));
        for child in below.iter().rev().filter(|child| straight.is_none_or(|straight| straight.id != child.id)) {
            let kind = if asides.contains(&child.id) {
                "aside"
            } else if child.frame > frame {
                "digression"
            } else {
                "branch"
            };
            stack.push((Some(child), depth + 1, Some(kind)));
        }
    }
    rows
}

impl TreeRow {
    pub fn text(&self, session: &Session) -> String {
        let (message, mark) =
            (&session.tree.node(self.id).message, if session.head() == Some(self.id) { '*' } else { ' ' });
        let opens = self.opens.map_or(String::new(), |kind| format!("({kind}) "));
        format!("{mark} {}m{} {opens}{}: {}", self.margin, self.id, message.role.name(), gist(message))
    }
}

pub fn tree_text(session: &Session) -> String {
    let rows = tree(session);
    if rows.is_empty() { EMPTY.into() } else { rows.iter().map(|row| row.text(session)).collect::<Vec<_>>().join("\n") }
}
