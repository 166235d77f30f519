//! The first lines on a desk's socket.
//!
//! [`Hello`] and [`Welcome`] stay as they are for ever, so that any version can list and stop any other's desks.

use serde::{Deserialize, Serialize};

use crate::protocol::{ClientAbilities, DeskStatus, Error, JoinOptions, RequestId};

/// A client joins only a desk of its own version. Raise the last number when a message changes between releases.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub wish: Wish,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wish {
    Status,
    /// The welcome comes once the desk has saved and freed everything.
    Stop,
    /// The same, but it is refused by a desk that has a client or work.
    StopIfIdle,
    /// An [`Entry`] follows the welcome.
    Join,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Welcome {
    pub version: String,
    pub status: DeskStatus,
    pub refusal: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub abilities: ClientAbilities,
    pub options: JoinOptions,
    /// Its link may break, or fall silent, while both ends live on.
    pub is_on_other_machine: bool,
    pub continues: Option<LinkPosition>,
}

/// How far a client had got on its last link.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LinkPosition {
    pub token: String,
    pub messages_received: u64,
}

/// The answer to an [`Entry`]. The protocol's messages follow it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Admission {
    /// The first message is a snapshot.
    Joined {
        token: String,
    },
    /// The messages go on where they broke off. The requests after this one never arrived.
    Continued {
        last_request: RequestId,
    },
    Refused(Error),
}
