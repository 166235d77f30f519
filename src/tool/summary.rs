//! A call on one line.

use serde_json::Value;

use super::patch;
use crate::session::{Call, one_line};

pub fn summary(call: &Call) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let patched = arguments["patch"].as_str().and_then(|text| patch::parse(text).ok());
    let patched =
        patched.map(|sections| sections.into_iter().map(|section| section.path).collect::<Vec<_>>().join(" "));
    let main = ["command", "pattern", "path", "task"].iter().find_map(|key| arguments[key].as_str());
    one_line(&format!("{} {}", call.name, main.or(patched.as_deref()).unwrap_or(&call.arguments)), 100)
}
