//! MCP servers from the user's config.

mod connection;
mod server;
mod servers;

pub use server::Server;
pub use servers::Servers;
