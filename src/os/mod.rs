//! Files, folders, the environment and the clock. This layer knows nothing of sessions.

pub mod environment;
pub mod files;
pub mod log;
pub mod parallel;
pub mod paths;
pub mod time_limit;
