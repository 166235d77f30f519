//! A tool's parameters in a form that every API takes. It may allow more than the original; the tool checks the rest.

use serde_json::{Map, Value, json};

const COMBINATIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const REFUSED_AT_ROOT: [&str; 4] = ["enum", "const", "not", "$ref"];
/// Their values are tables of schemas.
const TABLES: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
/// Their values are schemas, or lists of them.
const NESTED: [&str; 8] =
    ["items", "prefixItems", "additionalProperties", "propertyNames", "not", "allOf", "anyOf", "oneOf"];
/// OpenAI compiles a pattern with Python's `re`, which lacks these.
const UNKNOWN_IN_PATTERNS: [&str; 5] = ["\\p", "\\P", "\\u{", "(?<", "\\k<"];
/// A journal holds the schema, and is read to 128 levels.
const DEEPEST_LEVEL: usize = 64;
/// Ends a circle of references.
const DEEPEST_COMBINATION: usize = 4;

pub fn tool_schema(original: &Value) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    let Fields { properties, required } = fields_of(original, original, 0);
    root.retain(|keyword, _| !COMBINATIONS.contains(&keyword.as_str()) && !REFUSED_AT_ROOT.contains(&keyword.as_str()));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if root.contains_key("required") || !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    let mut schema = root.into();
    mend(&mut schema);
    cut_below(&mut schema, DEEPEST_LEVEL);
    schema
}

#[derive(Default)]
struct Fields {
    properties: Map<String, Value>,
    required: Vec<Value>,
}

/// With those of its variants. A field is required if it is so whichever variant holds.
fn fields_of(schema: &Value, root: &Value, depth: usize) -> Fields {
    let mut fields = Fields {
        properties: schema["properties"].as_object().cloned().unwrap_or_default(),
        required: schema["required"].as_array().cloned().unwrap_or_default(),
    };
    if depth == DEEPEST_COMBINATION {
        return fields;
    }
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    for part in referred.into_iter().chain(schema["allOf"].as_array().into_iter().flatten()) {
        fields.add(fields_of(part, root, depth + 1));
    }
    for variants in ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()) {
        let variants: Vec<Fields> = variants.iter().map(|variant| fields_of(variant, root, depth + 1)).collect();
        let is_always_required = |name: &&Value| variants.iter().all(|variant| variant.required.contains(name));
        for variant in &variants {
            let required = variant.required.iter().filter(is_always_required).cloned().collect();
            fields.add(Fields { properties: variant.properties.clone(), required });
        }
    }
    fields
}

impl Fields {
    fn add(&mut self, other: Fields) {
        for (name, schema) in other.properties {
            let known = self.properties.entry(name).or_insert_with(|| schema.clone());
            let mut variants = variants_of(known.take());
            for variant in variants_of(schema) {
                if !variants.contains(&variant) {
                    variants.push(variant);
                }
            }
            *known = if variants.len() == 1 { variants.remove(0) } else { json!({"anyOf": variants}) };
        }
        for name in other.required {
            if !self.required.contains(&name) {
                self.required.push(name);
            }
        }
    }
}

fn variants_of(schema: Value) -> Vec<Value> {
    let has_only_variants = schema.as_object().is_some_and(|keywords| keywords.len() == 1);
    schema["anyOf"].as_array().filter(|_| has_only_variants).cloned().unwrap_or_else(|| vec![schema.clone()])
}

/// An object that lies deeper becomes one that allows anything.
fn cut_below(value: &mut Value, levels: usize) {
    match value {
        Value::Object(fields) if levels == 0 => fields.clear(),
        Value::Array(items) if levels == 0 => *items = vec![json!({})],
        Value::Object(fields) => fields.values_mut().for_each(|field| cut_below(field, levels - 1)),
        Value::Array(items) => items.iter_mut().for_each(|item| cut_below(item, levels - 1)),
        _ => {}
    }
}

fn mend(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "pattern" => {
            value.as_str().is_some_and(|pattern| !UNKNOWN_IN_PATTERNS.iter().any(|piece| pattern.contains(piece)))
        }
        // Early drafts had yes or no here.
        "required" => value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "default" | "const" => true,
        _ => !value.is_null(),
    });
    let is_array =
        |kind: &Value| kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()));
    if keywords.get("type").is_some_and(is_array) {
        let items = keywords.entry("items").or_insert(json!({}));
        if items.is_array() {
            *items = json!({"anyOf": items.take()});
        }
    }
    for (keyword, value) in keywords {
        match value {
            Value::Object(table) if TABLES.contains(&keyword.as_str()) => table.values_mut().for_each(mend),
            Value::Array(schemas) if NESTED.contains(&keyword.as_str()) => schemas.iter_mut().for_each(mend),
            nested if NESTED.contains(&keyword.as_str()) => mend(nested),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_become_one_object_that_requires_what_all_of_them_do() {
        let variant = |kind: &str, field: &str| json!({"properties": {"kind": {"const": kind}, field: {}}, "required": ["kind", field]});
        let definitions = json!({"b": variant("b", "y"), "circle": {"$ref": "#/$defs/circle"}});
        let original = json!({"$defs": definitions, "$ref": "#/$defs/circle", "oneOf": [variant("a", "x"), {"$ref": "#/$defs/b"}]});
        let properties = json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": {}, "y": {}});
        let expected = json!({"$defs": definitions, "type": "object", "properties": properties, "required": ["kind"]});
        assert_eq!(tool_schema(&original), expected);
    }

    #[test]
    fn a_keyword_is_mended_and_a_field_of_its_name_is_left_alone() {
        let with = |pattern: Value, list: Value| json!({"type": "object", "properties": {"pattern": pattern, "required": list}});
        let original = with(json!({"pattern": "\\p{L}+", "required": true}), json!({"type": "array", "default": null}));
        assert_eq!(tool_schema(&original), with(json!({}), json!({"type": "array", "default": null, "items": {}})));
        assert_eq!(tool_schema(&Value::Null), json!({"type": "object", "properties": {}}));
    }
}
