//! A JSON Schema for a reply, as far as each API's structured output takes it. The reply is checked against the whole anyway.

use serde_json::{Map, Value, json};

use crate::provider::json::{Json, object};

/// Anthropic's structured output takes these as they are.
const KEPT_FOR_ANTHROPIC: [&str; 7] = ["type", "enum", "const", "required", "description", "title", "$ref"];
/// With any other, OpenAI may refuse a strict schema.
const STRICT_KEYWORDS: [&str; 11] = [
    "type",
    "enum",
    "required",
    "description",
    "title",
    "properties",
    "additionalProperties",
    "items",
    "anyOf",
    "$defs",
    "$ref",
];

pub fn without_dialect(schema: &Value) -> Value {
    let mut schema = schema.clone();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("$schema");
    }
    schema
}

pub fn for_openai<'a>(schema: &Value) -> Json<'a> {
    let schema = without_dialect(schema);
    object! {"name": "reply", "strict": is_strict(&schema), "schema": schema}
}

/// Whether OpenAI can promise it: every object is closed, and requires all its properties.
fn is_strict(schema: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return false };
    let inside = |keyword: &str| schema[keyword].as_object().into_iter().flat_map(Map::values);
    let is_required = |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
    let requires_all = schema["properties"].as_object().is_some_and(|properties| properties.keys().all(is_required));
    let variants = schema["anyOf"].as_array().into_iter().flatten();
    keywords.keys().all(|keyword| STRICT_KEYWORDS.contains(&keyword.as_str()))
        && (!is_of_objects(schema) || requires_all && schema["additionalProperties"] == false)
        && inside("properties").chain(inside("$defs")).chain(schema.get("items")).chain(variants).all(is_strict)
}

fn is_of_objects(schema: &Value) -> bool {
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    types.contains(&json!("object"))
}

/// With every object closed, and without the limits that Anthropic refuses. `None` if that would rule out what is wanted.
pub fn for_anthropic(schema: &Value) -> Option<Value> {
    let mut fitted = Map::new();
    for (keyword, value) in schema.as_object()? {
        let (keyword, value) = match keyword.as_str() {
            kept if KEPT_FOR_ANTHROPIC.contains(&kept) => (kept, value.clone()),
            "items" => ("items", for_anthropic(value)?),
            "anyOf" | "oneOf" => ("anyOf", value.as_array()?.iter().map(for_anthropic).collect::<Option<_>>()?),
            named @ ("properties" | "$defs" | "definitions") => {
                let fit = |(name, schema): (&String, &Value)| Some((name.clone(), for_anthropic(schema)?));
                (named, Value::Object(value.as_object()?.iter().map(fit).collect::<Option<_>>()?))
            }
            "additionalProperties" if *value == false => continue,
            "additionalProperties" | "patternProperties" | "prefixItems" | "allOf" | "if" => return None,
            _ => continue,
        };
        fitted.insert(keyword.into(), value);
    }
    if is_of_objects(schema) {
        schema.get("properties")?;
        fitted.insert("additionalProperties".into(), false.into());
    }
    let says_what_it_is =
        ["type", "enum", "const", "anyOf", "$ref"].iter().any(|keyword| fitted.contains_key(*keyword));
    says_what_it_is.then_some(Value::Object(fitted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anthropic_gets_closed_objects_without_limits_or_else_nothing() {
        let person = json!({"type": "object", "properties": {"age": {"type": "integer", "minimum": 0}}});
        let closed =
            json!({"type": "object", "properties": {"age": {"type": "integer"}}, "additionalProperties": false});
        let list = |items| json!({"type": "array", "items": items});
        assert_eq!(for_anthropic(&list(person)), Some(list(closed)));
        for open in
            [json!({"type": "object"}), json!({"additionalProperties": {"type": "string"}}), json!({}), json!(true)]
        {
            assert_eq!(for_anthropic(&list(open)), None);
        }
    }

    #[test]
    fn strict_needs_every_object_closed_and_every_property_required() {
        let object = |required: Value, inner: Value| json!({"type": "object", "properties": {"a": inner}, "required": required, "additionalProperties": false});
        assert!(is_strict(&object(json!(["a"]), json!({"type": "string"}))));
        assert!(!is_strict(&object(json!([]), json!({"type": "string"}))));
        assert!(!is_strict(&object(json!(["a"]), json!({"type": ["object", "null"]}))));
        assert!(!is_strict(&object(json!(["a"]), json!({"not": {}}))));
    }
}
