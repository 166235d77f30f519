//! What a conversation is and how it may change. No I/O, clock or runtime.
//!
//! The methods that *decide* borrow a [`Session`] and return [`Change`]s. The engine appends those
//! to the journal, then folds them in with [`Session::apply`].

mod apply;
mod attached;
mod cache;
mod changed_files;
mod compaction;
mod digression;
mod file_edit;
mod file_history;
mod file_record;
mod frame;
mod history;
mod legacy;
mod log;
mod message;
mod outline;
mod places;
mod preamble;
mod recall;
mod record;
mod retain;
mod saved_digressions;
mod sent;
mod settings;
mod setup;
mod snapshot;
mod stack;
mod state;
mod text;
mod tree;
mod trim;
mod usage;
mod visibility;

pub use changed_files::FileNote;
pub use compaction::{Compaction, Keep};
pub use file_edit::{FileEdit, FileWrite};
pub use file_record::*;
pub use frame::{Digression, Frame, Trim};
pub use message::*;
pub use outline::{SideBranch, TreeRow};
pub use preamble::{CacheLoss, PrefixChange};
pub use recall::{Recallable, span_of_ids};
pub use record::*;
pub use retain::{Pop, Returned};
pub use settings::*;
pub use setup::*;
pub use snapshot::{Branches, Extent, Snapshot};
pub use stack::Push;
pub use state::*;
pub use text::{Text, mend_surrogates};
pub use tree::{Node, Tree};
pub use trim::{TrimBatch, placeholder_in};
pub use usage::*;
pub use visibility::{DELETE_STEP, EDIT_STEP, RESEND_STEP, RESET_STEP, Visibility};

/// Nodes are numbered from 1, in the order they were made.
pub type NodeId = u32;
/// Frames are numbered in the order they were pushed; the root is 0.
pub type FrameId = u32;

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// That of the session which a desk opens with. Most sessions have it, so a title tells more.
pub const FIRST_NAME: &str = "main";
