//! Every record that a session has applied, so that its journal can be written again if the file is lost.
//!
//! Messages and requests are in the session already. The log only marks where they came, which keeps it small.

use std::sync::Arc;

use super::{Change, FrameId, ModelRequest, Node, NodeId, Record, Setup};

#[derive(Clone, Copy, Debug, PartialEq)]
enum LogEntry {
    Record {
        at: u64,
        has_label: bool,
    },
    /// The frame that the record names.
    Frame(FrameId),
    /// The tree's next node.
    Node,
    /// The tree's next node, which took in this many waiting attachments.
    Prompt {
        attachments: usize,
    },
    Head(Option<NodeId>),
    /// The session's next request.
    Request,
    /// The next of `Log::other_changes`.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Log {
    entries: Vec<LogEntry>,
    pub record_count: usize,
    labels: Vec<String>,
    other_changes: Vec<Change>,
}

impl Log {
    pub fn begin_record(&mut self, record: &Record) {
        self.record_count += 1;
        self.entries.push(LogEntry::Record { at: record.at, has_label: record.label.is_some() });
        self.entries.extend(record.frame.map(LogEntry::Frame));
        self.labels.extend(record.label.clone());
    }

    /// Whether the latest record starts something that `/undo` takes back.
    pub fn is_starting_step(&self) -> bool {
        let has_label =
            |entry: &LogEntry| if let LogEntry::Record { has_label, .. } = entry { Some(*has_label) } else { None };
        self.entries.iter().rev().find_map(has_label) == Some(true)
    }

    pub fn add(&mut self, change: &Change, waiting_attachments: usize) {
        let entry = match change {
            Change::Say { attach: true, .. } => LogEntry::Prompt { attachments: waiting_attachments },
            Change::Say { .. } | Change::Link { .. } => LogEntry::Node,
            Change::Head(head) => LogEntry::Head(*head),
            Change::Request(_) => LogEntry::Request,
            other => {
                self.other_changes.push(other.clone());
                LogEntry::Other
            }
        };
        self.entries.push(entry);
    }

    /// `nodes` and `requests` are the session's.
    pub fn records(&self, nodes: &[Node], requests: &[(Arc<Setup>, ModelRequest)]) -> Vec<Record> {
        let mut labels = self.labels.iter().cloned();
        let mut nodes = nodes.iter();
        let mut requests = requests.iter();
        let mut other_changes = self.other_changes.iter().cloned();
        let mut records: Vec<Record> = Vec::new();
        for entry in &self.entries {
            let change = match *entry {
                LogEntry::Record { at, has_label } => {
                    let label = if has_label { labels.next() } else { None };
                    records.push(Record { label, ..Record::new(at, Vec::new()) });
                    continue;
                }
                LogEntry::Frame(frame) => {
                    records.last_mut().expect("it follows its record").frame = Some(frame);
                    continue;
                }
                LogEntry::Node => nodes.next().map(node_change),
                LogEntry::Prompt { attachments } => nodes.next().map(|node| prompt_change(node, attachments)),
                LogEntry::Head(head) => Some(Change::Head(head)),
                LogEntry::Request => requests.next().map(|(_, request)| Change::Request(request.clone())),
                LogEntry::Other => other_changes.next(),
            };
            let record = records.last_mut().expect("a change belongs to a record");
            record.changes.extend(change);
        }
        records
    }
}

fn node_change(node: &Node) -> Change {
    let Node { id, parent, frame, origin, .. } = *node;
    if origin == id {
        Change::Say { id, parent, frame, attach: false, message: node.message.clone() }
    } else {
        Change::Link { id, parent, frame, of: origin }
    }
}

fn prompt_change(node: &Node, attachments: usize) -> Change {
    let Node { id, parent, frame, .. } = *node;
    let mut message = node.message.clone();
    if attachments > 0 {
        Arc::make_mut(&mut message).parts.drain(..attachments);
    }
    Change::Say { id, parent, frame, attach: true, message }
}
