//! A call of a tool that an MCP server offers. Its name, description and schema come from the server.

use serde_json::Value;

use super::action::{Action, Effect, Running};
use super::context::CallContext;
use super::definition::{Arguments, check_names};
use super::host::Preview;
use super::mask;
use super::mcp::ServerTool;
use super::permission::{Judgement, Verdict};
use super::refusal::Refusal;
use crate::config;

pub struct McpCall {
    server: String,
    tool: ServerTool,
    arguments: Arguments,
}

impl McpCall {
    pub fn new(server: &str, tool: &ServerTool, arguments: Arguments) -> Result<Self, Refusal> {
        let schema = &tool.spec.parameters;
        if !tool.takes_other_arguments {
            check_names(&arguments, schema, &[])?;
        }
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !arguments.contains_key(name) {
                return Err(Refusal::invalid_arguments(format!("missing field `{name}`")));
            }
        }
        if !tool.is_read_only {
            mask::refuse_placeholder(&Value::Object(arguments.clone()).to_string())?;
        }
        Ok(Self { server: server.into(), tool: tool.clone(), arguments })
    }

    fn arguments_as_json(&self) -> Value {
        self.arguments.clone().into()
    }
}

impl Action for McpCall {
    fn judge(&self, tool: &str, context: &CallContext) -> Judgement {
        context.rules.judge_text(tool, &self.arguments_as_json().to_string(), Verdict::Ask)
    }

    fn effect(&self, _: &CallContext) -> Effect {
        if self.tool.is_read_only { Effect::Reads } else { Effect::Anything }
    }

    fn preview(&self) -> Preview {
        Preview { text: format!("{:#}", self.arguments_as_json()), language: "json" }
    }

    fn run<'a>(self: Box<Self>, context: &'a CallContext) -> Running<'a> {
        Box::pin(async move {
            let is_local =
                config::find(&context.config.mcp, &self.server).is_some_and(|(_, server)| server.command.is_some());
            let may_change_files = is_local && !self.tool.is_read_only;
            let call = context.unless_cancelled(async move {
                let server = context.servers.connect(&self.server).await?;
                server.call(&self.tool, self.arguments).await
            });
            if !may_change_files {
                return call.await;
            }
            context.refuse_in_copy("a local MCP server")?;
            context.recording_files(None, Box::pin(call)).await
        })
    }
}
