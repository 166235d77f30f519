//! What an editor's requests hold. Fields that digress has no use for are passed over.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::protocol::Error;
use crate::view::json_rpc::error::{INVALID_PARAMS, RpcError};

/// In this protocol, -32000 would ask the user to log in.
const INTERNAL_ERROR: i32 = -32603;

pub fn read<T: DeserializeOwned>(params: Value) -> Result<T, RpcError> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_json::from_value(params)
        .map_err(|error| RpcError::new(INVALID_PARAMS, crate::session::one_line(&error.to_string(), 300)))
}

pub fn failure(error: Error) -> RpcError {
    RpcError::new(INTERNAL_ERROR, error.to_string())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenParams {
    pub session_id: Option<String>,
    cwd: PathBuf,
    #[serde(default)]
    pub mcp_servers: Vec<McpServer>,
}

impl OpenParams {
    /// Without links, as a terminal's current folder is, so that both find the same project.
    pub fn folder(&self) -> Result<PathBuf, RpcError> {
        let folder = self.cwd.canonicalize().ok().filter(|folder| self.cwd.is_absolute() && folder.is_dir());
        let cause = || format!("cwd must be the absolute path of a folder, and {} is not", self.cwd.display());
        folder.ok_or_else(|| RpcError::new(INVALID_PARAMS, cause()))
    }
}

/// With a command or an address.
#[derive(Deserialize)]
pub struct McpServer {
    pub name: String,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: Vec<NamedValue>,
    pub url: Option<String>,
    #[serde(default)]
    pub headers: Vec<NamedValue>,
}

#[derive(Deserialize)]
pub struct NamedValue {
    pub name: String,
    pub value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionParams {
    pub session_id: String,
}

#[derive(Deserialize)]
pub struct ListParams {
    pub cwd: Option<String>,
    pub cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OptionParams {
    pub session_id: String,
    pub config_id: String,
    pub value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptParams {
    pub session_id: String,
    pub prompt: Vec<ContentBlock>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ContentBlock {
    Text { text: String },
    Image { data: String, uri: Option<String> },
    ResourceLink { uri: String },
    Resource { resource: Resource },
}

/// With a text or a blob.
#[derive(Deserialize)]
pub struct Resource {
    pub uri: String,
    pub text: Option<String>,
    pub blob: Option<String>,
}
