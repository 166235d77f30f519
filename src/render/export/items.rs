//! What an export holds, in order. Nesting is by markers, so that no depth needs recursion.

use std::collections::HashMap;

use crate::session::{Digression, DigressionKind, FrameId, Message, Node, Session};

pub enum Item<'a> {
    Message(&'a Message),
    /// With its label.
    Open(String),
    Close,
}

enum Visit<'a> {
    Put(Item<'a>),
    Enter(&'a Digression),
}

pub fn gather(session: &Session, with_digressions: bool) -> Vec<Item<'_>> {
    // By the frame that they were taken from, newest first.
    let mut taken = HashMap::<FrameId, Vec<&Digression>>::new();
    for digression in session.digressions().into_iter().rev().filter(|_| with_digressions) {
        if session.reopening(digression).is_none() {
            taken.entry(digression.parent).or_default().push(digression);
        }
    }
    let of_stack = session.frames().filter_map(|frame| taken.remove(&frame.first_id)).flatten().collect();
    let visibility = session.visibility();
    let mut items = Vec::new();
    let mut visits = interleave(session, session.path(), of_stack);
    while let Some(visit) = visits.pop() {
        match visit {
            Visit::Put(item) => items.push(item),
            Visit::Enter(digression) => {
                let nodes = visibility.messages_of(digression);
                let title = nodes
                    .iter()
                    .find_map(|node| node.message.as_title())
                    .map_or(String::new(), |title| format!(": {title}"));
                let inside = interleave(session, nodes, taken.remove(&digression.frame.first_id).unwrap_or_default());
                if !inside.is_empty() {
                    let kind = match digression.kind {
                        DigressionKind::Pushed => "Digression",
                        DigressionKind::Aside => "Aside",
                        DigressionKind::Helper => "Helper",
                    };
                    items.push(Item::Open(format!("{kind}{title}")));
                    visits.push(Visit::Put(Item::Close));
                    visits.extend(inside);
                }
            }
        }
    }
    items
}

/// Last first. A digression follows the nearest message before it that is still on the branch.
fn interleave<'a>(session: &'a Session, nodes: Vec<&'a Node>, newest_first: Vec<&'a Digression>) -> Vec<Visit<'a>> {
    let places: HashMap<_, _> = (1..).zip(&nodes).map(|(place, node)| (node.origin, place)).collect();
    let oldest = nodes.iter().map(|node| node.origin).min().unwrap_or(u32::MAX);
    let mut after = vec![Vec::new(); nodes.len() + 1];
    for digression in newest_first {
        let mut earlier = session.tree.ancestry(digression.from).take_while(|node| node.id >= oldest);
        after[earlier.find_map(|node| places.get(&node.origin).copied()).unwrap_or(0)].push(digression);
    }
    let at = |(place, digressions): (usize, Vec<&'a Digression>)| {
        let message = place.checked_sub(1).map(|index| Visit::Put(Item::Message(&nodes[index].message)));
        digressions.into_iter().map(Visit::Enter).chain(message)
    };
    after.into_iter().enumerate().rev().flat_map(at).collect()
}

/// Who speaks, for a heading.
pub fn speaker(message: &Message) -> String {
    let name = match message.role {
        crate::session::Role::User => "User",
        crate::session::Role::Assistant => "Assistant",
        crate::session::Role::Tool => "Tool",
        crate::session::Role::Summary => "Summary of the conversation so far",
        crate::session::Role::Note => "Note to the model",
    };
    let notes = message.reply.iter().map(|reply| reply.model.as_str()).chain(message.incomplete_reason());
    notes.fold(name.into(), |heading, note| format!("{heading} · {note}"))
}

/// A call's arguments in the form that reads best, and their language.
pub fn arguments(call: &crate::session::Call) -> (String, &'static str) {
    let Ok(value) = serde_json::from_str::<serde_json::Value>(&call.arguments) else {
        return (call.arguments.clone(), "");
    };
    match (call.name.as_str(), value["patch"].as_str().or(value["input"].as_str()), value["command"].as_str()) {
        ("apply_patch", Some(patch), _) => (patch.into(), "diff"),
        ("shell", _, Some(command)) => (command.into(), "sh"),
        _ => (format!("{value:#}"), "json"),
    }
}
