//! What makes a built-in tool.

use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::action::Action;
use super::context::CallContext;
use super::refusal::Refusal;
use crate::session::ToolSpec;

/// The type's fields are the tool's arguments.
pub trait Tool: DeserializeOwned + 'static {
    const NAME: &str;
    const TOOLSET: &str;
    const DESCRIPTION: &str;
    /// Such calls run side by side.
    const IS_READ_ONLY: bool = false;
    /// Arguments that it takes, though its schema may not have them.
    const OTHER_ARGUMENTS: &[&str] = &[];

    type Action: Action;

    /// The JSON Schema of the arguments.
    fn parameters() -> Value;

    /// Checks the arguments and works out what the call would do. It changes nothing, since no rule has allowed it yet.
    async fn prepare(self, context: &CallContext) -> Result<Self::Action, Refusal>;
}

pub type Arguments = Map<String, Value>;
type Preparing<'a> = LocalBoxFuture<'a, Result<Box<dyn Action>, Refusal>>;

/// A [`Tool`] as a value, so that all can stand in one list.
pub struct Definition {
    pub name: &'static str,
    pub toolset: &'static str,
    pub is_read_only: bool,
    pub other_arguments: &'static [&'static str],
    pub spec: fn() -> ToolSpec,
    pub prepare: for<'a> fn(Arguments, &'a CallContext) -> Preparing<'a>,
}

impl Definition {
    pub const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            toolset: T::TOOLSET,
            is_read_only: T::IS_READ_ONLY,
            other_arguments: T::OTHER_ARGUMENTS,
            spec: spec::<T>,
            prepare: prepare::<T>,
        }
    }
}

fn spec<T: Tool>() -> ToolSpec {
    ToolSpec { name: T::NAME.into(), description: T::DESCRIPTION.into(), parameters: T::parameters() }
}

fn prepare<'a, T: Tool>(arguments: Arguments, context: &'a CallContext) -> Preparing<'a> {
    Box::pin(async move {
        check_names(&arguments, &T::parameters(), T::OTHER_ARGUMENTS)?;
        let tool: T = T::deserialize(&arguments).map_err(|error| {
            Refusal::invalid_arguments(wrong_type(&arguments, &T::parameters()).unwrap_or_else(|| error.to_string()))
        })?;
        let action: Box<dyn Action> = Box::new(tool.prepare(context).await?);
        Ok(action)
    })
}

/// The parser's own message does not name the argument.
fn wrong_type(arguments: &Arguments, schema: &Value) -> Option<String> {
    arguments.iter().find_map(|(name, value)| {
        let wanted = schema["properties"][name]["type"].as_str()?;
        let given = match value {
            Value::Null => return None,
            Value::Bool(_) => "boolean",
            Value::Number(_) => "integer",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        (given != wanted).then(|| format!("`{name}` must be of type {wanted}, not {given}"))
    })
}

/// An argument that was passed over would give a wrong result without a word.
pub fn check_names(arguments: &Arguments, schema: &Value, others: &[&str]) -> Result<(), Refusal> {
    let known: Vec<&str> =
        schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect();
    let is_unknown = |name: &&String| !known.contains(&name.as_str()) && !others.contains(&name.as_str());
    let Some(name) = arguments.keys().find(is_unknown) else { return Ok(()) };
    let choices = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(Refusal::invalid_arguments(format!("there is no argument `{name}`; this tool takes {choices}")))
}

pub fn object_schema(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

pub fn string_schema(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

pub fn integer_schema(description: &str) -> Value {
    json!({"type": "integer", "description": description})
}

pub fn boolean_schema(description: &str) -> Value {
    json!({"type": "boolean", "description": description})
}

pub fn path_schema() -> Value {
    string_schema("Relative to the working folder")
}

pub fn glob_schema() -> Value {
    string_schema("Only files that match, such as *.rs")
}
