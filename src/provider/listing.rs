//! A server's own list of models. The APIs, and the servers that imitate them, differ only in the names of its fields.

use serde_json::Value;

use crate::config::Price;

const LISTS: [&str; 2] = ["data", "models"];
const NAMES: [&str; 2] = ["id", "name"];
/// Anthropic, Gemini, OpenRouter, Groq and vLLM.
const WINDOWS: [&str; 5] = ["max_input_tokens", "inputTokenLimit", "context_length", "context_window", "max_model_len"];
/// Most lists do not say what a model is for.
const NOT_FOR_CHAT: [&str; 10] =
    ["embed", "rerank", "whisper", "tts", "dall-e", "moderation", "-image", "-audio", "realtime", "transcribe"];

#[derive(Debug, PartialEq)]
pub struct ListedModel {
    pub name: String,
    pub window: Option<u64>,
    pub price: Option<Price>,
}

/// `None` if it is no list of models.
pub fn chat_models(body: &Value) -> Option<Vec<ListedModel>> {
    let entries = LISTS.iter().find_map(|field| body[field].as_array());
    // Ollama has null for an empty list.
    let entries = entries.map(Vec::as_slice).or((body["object"] == "list").then_some(&[]))?;
    Some(entries.iter().filter_map(chat_model).collect())
}

fn chat_model(entry: &Value) -> Option<ListedModel> {
    let name = NAMES.iter().find_map(|field| entry[field].as_str())?;
    let methods = entry["supportedGenerationMethods"].as_array();
    let generates = methods.is_none_or(|methods| methods.iter().any(|method| method == "generateContent"));
    let file_name = name.rsplit('/').next().unwrap_or(name).to_lowercase();
    if !generates || name.trim().is_empty() || NOT_FOR_CHAT.iter().any(|word| file_name.contains(word)) {
        return None;
    }
    Some(ListedModel {
        name: if methods.is_some() { name.trim_start_matches("models/") } else { name }.into(),
        window: WINDOWS.iter().find_map(|field| entry[field].as_u64()).filter(|size| *size > 0),
        price: price(&entry["pricing"]),
    })
}

/// OpenRouter gives dollars a token, as text, and -1 where the price varies.
fn price(pricing: &Value) -> Option<Price> {
    let per_million =
        |field: &str| Some(pricing[field].as_str()?.parse::<f64>().ok().filter(|price| *price >= 0.0)? * 1e6);
    Some(Price { input: per_million("prompt")?, output: per_million("completion")?, ..Price::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_list_gives_its_chat_models() {
        let priced = json!({"id": "a/b", "context_length": 8, "pricing": {"prompt": "0.000002", "completion": "0"}});
        let gemini = |name, method| json!({"name": name, "inputTokenLimit": 9, "supportedGenerationMethods": [method]});
        let cases = [
            (json!({"data": [priced, {"id": "nomic-embed-text"}]}), Some(vec![("a/b", Some(8), Some(2.0))])),
            (json!({"data": [{"id": "c", "max_input_tokens": 7}]}), Some(vec![("c", Some(7), None)])),
            (
                json!({"models": [gemini("models/g", "generateContent"), gemini("models/v", "predict")]}),
                Some(vec![("g", Some(9), None)]),
            ),
            (json!({"object": "list", "data": null}), Some(vec![])),
            (json!({"status": "ok"}), None),
        ];
        for (body, expected) in cases {
            let models = chat_models(&body);
            let found = models.as_ref().map(|models| {
                Vec::from_iter(
                    models.iter().map(|one| (one.name.as_str(), one.window, one.price.map(|price| price.input))),
                )
            });
            assert_eq!(found, expected, "{body}");
        }
    }
}
