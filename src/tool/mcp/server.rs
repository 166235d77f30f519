//! One running MCP server: what it offers, and asking it for that.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rmcp::model::{CallToolRequestParams, GetPromptRequestParams};
use serde::Serialize;
use serde_json::{Map, Value};
use tempfile::TempDir;

use super::connection::Connection;
use crate::files;
use crate::provider::{tool_name, tool_schema};
use crate::session::{Outcome, ToolSpec};
use crate::time_limit::{Expired, within};
use crate::tool::output::ToolOutput;

#[derive(Clone)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    /// Each with whether it is required.
    pub arguments: Vec<(String, bool)>,
}

pub struct Server {
    pub name: String,
    /// Each with the server's own name for it.
    pub tools: Vec<(ToolSpec, String)>,
    pub prompts: Vec<Prompt>,
    connection: Connection,
    time_limit: Duration,
    /// After the connection, so that it is removed once the program has ended.
    _temporary_folder: Option<TempDir>,
}

impl Server {
    /// Asks the server what it offers.
    pub(super) async fn new(
        name: &str,
        connection: Connection,
        time_limit: Duration,
        temporary_folder: Option<TempDir>,
    ) -> Result<Self> {
        let service = &connection.service;
        let capabilities = json(&service.peer_info())["capabilities"].take();
        let mut tools = Vec::new();
        if !capabilities["tools"].is_null() {
            tools = read_tools(name, &json(&service.list_all_tools().await?));
        }
        let mut prompts = Vec::new();
        if !capabilities["prompts"].is_null() {
            prompts = items(&json(&service.list_all_prompts().await?)).map(read_prompt).collect();
        }
        tracing::info!(server = name, tools = tools.len(), prompts = prompts.len(), "MCP server started");
        Ok(Self { name: name.into(), tools, prompts, connection, time_limit, _temporary_folder: temporary_folder })
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.connection.service.is_transport_closed()
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<ToolOutput> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = self.answer(self.connection.service.call_tool(request)).await?;
        let mut blocks: Vec<String> = items(&result["content"]).map(content_text).collect();
        if blocks.is_empty()
            && let Some(structured) = result.get("structuredContent")
        {
            blocks.push(structured.to_string());
        }
        let outcome = if result["isError"] == true { Outcome::Error } else { Outcome::Ok };
        Ok(ToolOutput::new(outcome, blocks.join("\n")))
    }

    pub async fn prompt(&self, name: &str, arguments: Map<String, Value>) -> Result<String> {
        let request = GetPromptRequestParams::new(name).with_arguments(arguments);
        let result = self.answer(self.connection.service.get_prompt(request)).await?;
        let paragraph = |message: &Value| {
            let speaker = if message["role"] == "assistant" { "Assistant: " } else { "" };
            format!("{speaker}{}", content_text(&message["content"]))
        };
        Ok(items(&result["messages"]).map(paragraph).collect::<Vec<_>>().join("\n\n"))
    }

    async fn answer(
        &self,
        request: impl Future<Output = Result<impl Serialize, impl Into<anyhow::Error>>>,
    ) -> Result<Value> {
        let answer = match within(self.time_limit, request).await {
            Ok(Ok(result)) => Ok(json(&result)),
            Ok(Err(error)) => Err(error.into()),
            Err(Expired) => Err(anyhow!("no answer within {} s", self.time_limit.as_secs())),
        };
        answer.with_context(|| format!("the MCP server {}", self.name))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        tracing::info!(server = self.name, by_itself = !self.is_connected(), "MCP server ended");
    }
}

/// In order of the names that a model gets.
fn read_tools(server: &str, listed: &Value) -> Vec<(ToolSpec, String)> {
    let mut by_name = BTreeMap::new();
    for tool in items(listed) {
        let own_name = text(&tool["name"]);
        let mut name = tool_name(&format!("{server}__{own_name}"));
        // Two names can become one when they are made acceptable.
        // With the digest this is 64 characters, the most allowed.
        if by_name.contains_key(&name) {
            name = format!("{name:.55}_{:.8}", files::digest([&own_name]));
        }
        let description = text(&tool["description"]);
        let spec = ToolSpec { name: name.clone(), description, parameters: tool_schema(&tool["inputSchema"]) };
        by_name.insert(name, (spec, own_name));
    }
    by_name.into_values().collect()
}

fn read_prompt(prompt: &Value) -> Prompt {
    let argument = |argument: &Value| (text(&argument["name"]), argument["required"] == true);
    Prompt {
        name: text(&prompt["name"]),
        description: text(&prompt["description"]),
        arguments: items(&prompt["arguments"]).map(argument).collect(),
    }
}

fn content_text(block: &Value) -> String {
    match block["text"].as_str().or(block["resource"]["text"].as_str()).or(block["uri"].as_str()) {
        Some(text) => text.into(),
        None => format!("[{} content is left out]", text(&block["type"])),
    }
}

/// The protocol's wire shapes change less often than the library's types.
fn json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
