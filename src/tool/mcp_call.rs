//! A call of a tool that an MCP server offers. Its name, description and schema come from the server.

use serde_json::Value;

use super::action::{Action, Running};
use super::context::CallContext;
use super::definition::Arguments;
use super::host::Preview;
use super::permission::{Judgement, Verdict};
use super::refusal::Refusal;

pub struct McpCall {
    server: String,
    /// The server's own name for the tool.
    tool: String,
    arguments: Arguments,
}

impl McpCall {
    pub fn new(server: &str, tool: &str, schema: &Value, arguments: Arguments) -> Result<Self, Refusal> {
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !arguments.contains_key(name) {
                return Err(Refusal::invalid_arguments(format!("missing field `{name}`")));
            }
        }
        Ok(Self { server: server.into(), tool: tool.into(), arguments })
    }

    fn arguments_as_json(&self) -> Value {
        self.arguments.clone().into()
    }
}

impl Action for McpCall {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, &self.arguments_as_json().to_string(), Verdict::Ask)
    }

    fn preview(&self) -> Preview {
        Preview { text: format!("{:#}", self.arguments_as_json()), language: "json" }
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(context.unless_cancelled(async move {
            let server = context.servers.connect(&self.server).await?;
            server.call(&self.tool, self.arguments).await
        }))
    }
}
