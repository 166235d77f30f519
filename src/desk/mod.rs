//! How a client reaches a desk in another process: by its socket, or through ssh. The desk's own end is in `engine/`.

pub mod address;
pub mod greeting;
pub mod host;
pub mod link;
pub mod local;
mod peer;
pub mod port;
mod process;
