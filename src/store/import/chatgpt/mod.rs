//! ChatGPT exports: a conversation is a tree of nodes, whose branch in view ends at `current_node`.

mod message;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::json::string;
use super::{Builder, Lines};
use crate::session::Branches;

struct Mapping<'a> {
    nodes: &'a Map<String, Value>,
    /// By the id of their parent, and the roots under `None`. The child that leads to `current_node` comes last.
    children: HashMap<Option<&'a str>, Vec<&'a str>>,
}

impl<'a> Mapping<'a> {
    /// Newer exports name only each node's parent.
    fn new(nodes: &'a Map<String, Value>, current: &'a str) -> Self {
        let parent = |id: &str| nodes.get(id)?["parent"].as_str().filter(|parent| nodes.contains_key(*parent));
        let in_view: HashSet<&str> = std::iter::successors(Some(current), |id| parent(id)).take(nodes.len()).collect();
        let mut children: HashMap<_, Vec<&str>> = HashMap::new();
        for id in nodes.keys() {
            children.entry(parent(id)).or_default().push(id);
        }
        for siblings in children.values_mut() {
            let time = |id: &str| nodes[id]["message"]["create_time"].as_f64().unwrap_or_default() as u64;
            siblings.sort_by_key(|id| (in_view.contains(id), time(id)));
        }
        Self { nodes, children }
    }

    fn children(&self, parent: Option<&'a str>) -> &[&'a str] {
        self.children.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// From `first` to the next fork, or to `current` if that comes sooner.
    fn run_from(&self, first: &'a str, current: &str) -> Vec<&'a str> {
        let only_child = |id: &&'a str| match self.children(Some(id)) {
            [only] if *id != current => Some(*only),
            _ => None,
        };
        std::iter::successors(Some(first), only_child).collect()
    }
}

pub fn read(lines: &Lines, builder: &mut Builder) -> Result<Branches> {
    let (number, conversation) = lines.values().next().context("the file is empty")??;
    let nodes = conversation["mapping"].as_object().with_context(|| format!("line {number}: expected a `mapping`"))?;
    builder.describe(string(&conversation, &["title"]), &conversation["update_time"]);
    builder.id = string(&conversation, &["conversation_id", "id"]).into();
    let current = string(&conversation, &["current_node"]);
    let tree = Mapping::new(nodes, current);
    let mut branches = Branches::default();
    let mut end_of_current = None;
    let mut unread = nodes.len();
    // Each with the place of the message before it.
    let mut runs: Vec<(&str, Option<usize>)> = tree.children(None).iter().rev().map(|root| (*root, None)).collect();
    while let Some((first, before)) = runs.pop() {
        let run = tree.run_from(first, current);
        unread -= run.len();
        message::read_run(run.iter().map(|id| &tree.nodes[*id]["message"]), builder);
        branches.extend(before, builder.take_messages());
        let last = run[run.len() - 1];
        if last == current {
            end_of_current = branches.head;
        }
        runs.extend(tree.children(Some(last)).iter().rev().map(|child| (*child, branches.head)));
    }
    builder.skip_many("message whose parents form a cycle", unread);
    branches.head = end_of_current.or(branches.head);
    Ok(branches)
}
