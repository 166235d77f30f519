//! One running MCP server: what it offers, and asking it for that.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rmcp::model::{CallToolRequestParams, GetPromptRequestParams, ReadResourceRequestParams};
use serde_json::{Map, Value, json};

use super::connection::{McpConnection, as_json};
use super::content::{self, items, text};
use crate::os::files;
use crate::os::time_limit::{Expired, within};
use crate::provider::{tool_name, tool_schema};
use crate::session::ToolSpec;
use crate::tool::clip::clip;
use crate::tool::output::ToolOutput;

#[derive(Clone)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    /// Each with whether it is required.
    pub arguments: Vec<(String, bool)>,
}

#[derive(Clone)]
pub struct ServerTool {
    pub spec: ToolSpec,
    /// `None` for the one by which a model gets at the server's resources.
    pub own_name: Option<String>,
    /// By the server's own word.
    pub is_read_only: bool,
    pub takes_other_arguments: bool,
}

/// Its lists as they were at one time.
pub struct McpServer {
    pub name: String,
    pub tools: Vec<ServerTool>,
    pub prompts: Vec<Prompt>,
    connection: Rc<McpConnection>,
    time_limit: Duration,
}

impl McpServer {
    /// Asks the server what it offers.
    pub(super) async fn new(name: &str, connection: Rc<McpConnection>, time_limit: Duration) -> Result<Self> {
        connection.lists_have_changed().store(false, Ordering::Relaxed);
        let mut server = Self { name: name.into(), tools: Vec::new(), prompts: Vec::new(), connection, time_limit };
        let service = &server.connection.service;
        let offers = |list: &str| !server.connection.info["capabilities"][list].is_null();
        if offers("tools") {
            server.tools = read_tools(name, &as_json(&service.list_all_tools().await?));
        }
        if offers("prompts") {
            server.prompts = items(&as_json(&service.list_all_prompts().await?)).map(read_prompt).collect();
        }
        let reader = resource_reader(name);
        let is_name_free = server.tools.iter().all(|tool| tool.spec.name != reader.spec.name);
        if offers("resources") && is_name_free && !server.list_resources().await.is_empty() {
            server.tools.push(reader);
        }
        tracing::info!(server = name, tools = server.tools.len(), prompts = server.prompts.len(), "MCP server started");
        Ok(server)
    }

    pub(super) async fn listed_again(&self) -> Result<Self> {
        self.answer(Self::new(&self.name, self.connection.clone(), self.time_limit)).await
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.connection.service.is_transport_closed()
    }

    pub fn is_out_of_date(&self) -> bool {
        self.connection.lists_have_changed().load(Ordering::Relaxed)
    }

    /// For the system prompt.
    pub fn instructions(&self) -> Option<String> {
        let text = self.connection.info["instructions"].as_str().map(str::trim).filter(|text| !text.is_empty())?;
        Some(format!("The MCP server {} says of its tools:\n{}", self.name, clip(text.into())))
    }

    pub async fn call(&self, tool: &ServerTool, arguments: Map<String, Value>) -> Result<ToolOutput> {
        let Some(own_name) = &tool.own_name else {
            return self.read_resource(&text(&Value::from(arguments)["uri"])).await;
        };
        let request = CallToolRequestParams::new(own_name.clone()).with_arguments(arguments);
        let result = self.answer(self.connection.call_tool(request)).await?;
        // So that a change of its lists, if it has just told of one, is known before the next request.
        tokio::task::yield_now().await;
        let name = tool.spec.name.clone();
        Ok(tokio::task::spawn_blocking(move || content::output_of(&result, &name)).await?)
    }

    /// Many servers have no templates, and answer with an error.
    async fn list_resources(&self) -> Vec<String> {
        let service = &self.connection.service;
        let resources = as_json(&service.list_all_resources().await.unwrap_or_default());
        let templates = as_json(&service.list_all_resource_templates().await.unwrap_or_default());
        items(&resources).chain(items(&templates)).map(content::describe_resource).collect()
    }

    async fn read_resource(&self, address: &str) -> Result<ToolOutput> {
        if address.is_empty() {
            return self.answer(async { Ok(ToolOutput::ok(self.list_resources().await.join("\n"))) }).await;
        }
        let read = async {
            Ok(as_json(&self.connection.service.read_resource(ReadResourceRequestParams::new(address)).await?))
        };
        Ok(content::output_of(&self.answer(read).await?, "resource"))
    }

    pub async fn prompt(&self, name: &str, arguments: Map<String, Value>) -> Result<String> {
        let request = GetPromptRequestParams::new(name).with_arguments(arguments);
        let result = self.answer(async { Ok(as_json(&self.connection.service.get_prompt(request).await?)) }).await?;
        let paragraph = |message: &Value| {
            let speaker = if message["role"] == "assistant" { "Assistant: " } else { "" };
            format!("{speaker}{}", content::text_of(&message["content"]))
        };
        Ok(items(&result["messages"]).map(paragraph).collect::<Vec<_>>().join("\n\n"))
    }

    async fn answer<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = match within(self.time_limit, request).await {
            Ok(Err(error)) if is_lost_connection(&error) => Err(anyhow!(
                "it ended before it answered, so the call may have run{}",
                self.connection.last_words.quote().await
            )),
            Ok(answer) => answer,
            Err(Expired) => Err(anyhow!("no answer within {} s, so the call may have run", self.time_limit.as_secs())),
        };
        answer.with_context(|| format!("the MCP server {}", self.name))
    }
}

fn is_lost_connection(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(rmcp::ServiceError::TransportClosed))
}

/// In order of the names that a model gets.
fn read_tools(server: &str, listed: &Value) -> Vec<ServerTool> {
    let mut by_name = BTreeMap::new();
    for tool in items(listed) {
        let own_name = text(&tool["name"]);
        let mut name = tool_name(&format!("{server}__{own_name}"));
        // Two names can become one when they are made acceptable.
        // With the digest this is 64 characters, the most allowed.
        if by_name.contains_key(&name) {
            name = format!("{name:.55}_{:.8}", files::digest([&own_name]));
        }
        let schema = &tool["inputSchema"];
        let offered = ServerTool {
            spec: ToolSpec {
                name: name.clone(),
                description: text(&tool["description"]),
                parameters: tool_schema(schema),
            },
            own_name: Some(own_name),
            is_read_only: tool["annotations"]["readOnlyHint"] == true,
            takes_other_arguments: schema["additionalProperties"] != false || schema.get("patternProperties").is_some(),
        };
        by_name.insert(name, offered);
    }
    by_name.into_values().collect()
}

fn resource_reader(server: &str) -> ServerTool {
    let spec = ToolSpec {
        name: tool_name(&format!("{server}__read_resource")),
        description: "Read one of this server's resources. Without a uri, list them.".into(),
        parameters: json!({"type": "object", "properties": {"uri": {"type": "string"}}}),
    };
    ServerTool { spec, own_name: None, is_read_only: true, takes_other_arguments: false }
}

fn read_prompt(prompt: &Value) -> Prompt {
    let argument = |argument: &Value| (text(&argument["name"]), argument["required"] == true);
    Prompt {
        name: text(&prompt["name"]),
        description: text(&prompt["description"]),
        arguments: items(&prompt["arguments"]).map(argument).collect(),
    }
}
