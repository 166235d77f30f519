//! What the integration tests reach past the facade for. It is no interface, and may change at any time.

pub use crate::cli::Cli;
pub use crate::desk::greeting::VERSION as DESK_VERSION;
pub use crate::engine::body_of;
pub use crate::format::words::counts;
pub use crate::os::files::{digest, now};
pub use crate::render::look::Look;
pub use crate::render::markdown::Markdown;

pub mod command {
    pub use crate::command::*;
}

pub mod export {
    pub use crate::engine::export::*;
}

pub mod outline {
    pub use crate::render::outline::*;
}

pub mod provider {
    pub use crate::provider::*;
}

pub mod session {
    pub use crate::session::*;
}

pub mod store {
    pub use crate::store::*;
}
