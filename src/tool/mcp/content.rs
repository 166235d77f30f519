//! What a server returns, as text and images for a model.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::format::picture;
use crate::session::{Outcome, Part};
use crate::tool::output::ToolOutput;

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// Of a tool's result, or of a resource that was read. `source` names its images.
pub fn output_of(result: &Value, source: &str) -> ToolOutput {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in items(&result["content"]).chain(items(&result["contents"])) {
        let name = format!("{source} {}", images.len() + 1);
        match image_in(block, &name) {
            Some(image) => {
                texts.push(format!("[The image {name} follows.]"));
                images.push(image);
            }
            None => texts.push(text_of(block)),
        }
    }
    if let Some(structured) =
        result.get("structuredContent").filter(|value| !value.is_null() && !repeats(value, result, &texts))
    {
        texts.push(structured.to_string());
    }
    let outcome = if result["isError"] == true { Outcome::Error } else { Outcome::Ok };
    let mut output = ToolOutput::new(outcome, texts.join("\n"));
    output.attachments = images;
    output
}

/// The protocol asks servers to give the same as text, and their libraries wrap a plain value in one field.
fn repeats(structured: &Value, result: &Value, texts: &[String]) -> bool {
    let only_field =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    let is_said = |value: &Value| {
        let says =
            |text: &String| value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value);
        texts.iter().any(says) || *value == result["content"]
    };
    is_said(structured) || only_field.is_some_and(is_said)
}

fn image_in(block: &Value, name: &str) -> Option<Part> {
    let base64 = [&block["data"], &block["blob"], &block["resource"]["blob"]].into_iter().find_map(Value::as_str)?;
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    Some(Part::Image(picture::within_limits(name, &bytes, picture::media_type(&bytes)?).ok()?.into()))
}

pub fn text_of(block: &Value) -> String {
    let block = block.get("resource").unwrap_or(block);
    if let Some(text) = block["text"].as_str() {
        return text.into();
    }
    if block["type"] == "resource_link" {
        return describe_resource(block);
    }
    let kind = block["mimeType"].as_str().or(block["type"].as_str()).unwrap_or("binary");
    format!("[{kind} content is left out]")
}

/// A resource, a link to one, or a template.
pub fn describe_resource(resource: &Value) -> String {
    let fields = ["uri", "uriTemplate", "name", "description"].map(|field| text(&resource[field]));
    fields.into_iter().filter(|field| !field.is_empty()).collect::<Vec<_>>().join(" · ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn structured_content_is_added_unless_the_text_says_the_same() {
        let cases = [
            ("Found one.", json!({"id": 7}), "Found one.\n{\"id\":7}"),
            ("{ \"id\": 7 }", json!({"id": 7}), "{ \"id\": 7 }"),
            ("seven", json!({"result": "seven"}), "seven"),
        ];
        for (text, structured, expected) in cases {
            let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": structured});
            assert_eq!(output_of(&result, "tool").text, expected);
        }
    }
}
