//! MCP servers from the user's config.

mod connection;
mod content;
mod program;
mod server;
mod servers;

pub use server::{McpServer, ServerTool};
pub use servers::Servers;
