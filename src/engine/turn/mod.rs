//! Jobs: the tasks that talk to a model and run its tools.

pub mod attempts;
pub mod body;
pub mod budget;
pub mod calls;
pub mod compact;
pub mod compare;
pub mod conversation;
pub mod delegate;
pub mod host;
pub mod job;
pub mod lifecycle;
pub mod model;
pub mod reply_schema;
pub mod request;
pub mod send;
pub mod spending;
pub mod stream;
pub mod summary;
pub mod title;
pub mod trim;
