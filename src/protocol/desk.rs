//! Desks as others see them, and how a client joins one.

use serde::{Deserialize, Serialize};

/// Which session to start in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    /// An empty one.
    #[default]
    Fresh,
    /// The one that was used last in this project.
    Continue,
    /// A stored one, by id or name.
    Session(String),
    /// This project's session of that name, which is created if need be.
    Named(String),
}

/// What a client's command line asks of a desk that has a process of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JoinOptions {
    /// One that names no session stands for the desk's current one.
    pub opening: Opening,
    pub model: Option<String>,
    pub allow: Vec<String>,
    /// After a broken link: the id of the session that the client was in.
    pub returns_to: Option<String>,
}

/// A desk that has a process of its own, as its clients know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeskPlace {
    pub name: String,
    /// Where typed paths start from.
    pub folder: String,
    /// As the client has named it. The desk itself does not know.
    pub host: Option<String>,
}

/// Every version must read what any other writes here, so fields may only be added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DeskStatus {
    pub name: String,
    pub project: String,
    pub folder: String,
    pub sessions: Vec<SessionPresence>,
}

/// The same holds for this.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionPresence {
    pub id: String,
    pub name: String,
    pub is_running: bool,
    pub is_waiting: bool,
    /// The terminals that are in it.
    pub viewers: usize,
}

/// A row of `digress desk list`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedDesk {
    pub name: String,
    pub is_named: bool,
    pub is_running: bool,
    /// It is part of a terminal's own process, and cannot be joined.
    pub is_in_terminal: bool,
    pub updated: u64,
    pub sessions: Vec<SessionPresence>,
}

/// What has become of a client's link to a desk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkChange {
    /// For this cause. It is being made again.
    Down(String),
    /// With `is_continued`, nothing has been missed. Without, a snapshot follows.
    Up { is_continued: bool },
    /// Whether a request has had no sign of life for an answer. The link may be dead.
    Silent(bool),
    /// The desk has been stopped on purpose.
    Stopped { is_saved: bool },
    /// For good, and for this cause.
    Lost(String),
}
