//! The model and its thinking, as settings of a session.

use serde_json::{Value, json};

use crate::command::{Chat, Command, Input};
use crate::format::words;
use crate::protocol::ModelChoice;
use crate::session::{ModelName, Settings, Think};
use crate::view::json_rpc::error::{INVALID_PARAMS, RpcError};

const MODEL: &str = "model";
const THINKING: &str = "thought_level";
const USUAL_THINKING: &str = "default";

fn typed(model: &ModelName) -> &str {
    model.alias.as_ref().unwrap_or(&model.id)
}

fn select<'a>(id: &str, name: &str, current: &str, values: impl Iterator<Item = &'a str>) -> Value {
    let options: Vec<Value> = values.map(|value| json!({"value": value, "name": value})).collect();
    json!({"id": id, "name": name, "category": id, "type": "select", "currentValue": current, "options": options})
}

pub fn describe(settings: &Settings, models: &[ModelChoice]) -> Value {
    let current = typed(&settings.model);
    let mut names: Vec<&str> = models.iter().map(|choice| typed(&choice.name)).collect();
    if !names.contains(&current) {
        names.insert(0, current);
    }
    let levels = [USUAL_THINKING].into_iter().chain(Think::ALL.map(Think::name));
    json!([
        select(MODEL, "Model", current, names.into_iter()),
        select(THINKING, "Thinking", settings.think.map_or(USUAL_THINKING, Think::name), levels),
    ])
}

pub fn command(id: &str, value: String) -> Result<Input, RpcError> {
    let unknown = |cause: String| RpcError::new(INVALID_PARAMS, cause);
    let level = Think::ALL.into_iter().find(|level| level.name() == value);
    Ok(Input::Command(Command::Chat(match id {
        MODEL => Chat::Model(Some(value)),
        THINKING if level.is_some() || value == USUAL_THINKING => Chat::Think(level),
        THINKING => return Err(unknown(words::unknown("level", &value, Think::ALL.map(Think::name)))),
        _ => return Err(unknown(words::unknown("option", id, [MODEL, THINKING]))),
    })))
}
