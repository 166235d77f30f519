//! Ollama's own API. Its Chat Completions drop what does not fit and say nothing, and name no window.

use anyhow::Result;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::exchange::Exchange;
use super::failure::{Failure, FailureKind};
use super::transport::Transport;

async fn ask(transport: &Transport, endpoint: &Endpoint, method: &str, body: Option<&Value>) -> Result<Value> {
    transport.ask_for_json(endpoint.beside_api(&["api", method])?, endpoint, body).await
}

/// The window that it runs a model with depends on its settings and its video memory, so the model is loaded to see.
pub async fn window(transport: &Transport, endpoint: &Endpoint, name: &str) -> Option<u64> {
    let running = ask(transport, endpoint, "ps", None).await.ok().filter(|answer| answer["models"].is_array())?;
    if let Some(size) = window_among(&running, name) {
        return Some(size);
    }
    let model = json!({"model": name});
    if name.ends_with("cloud") {
        let shown = ask(transport, endpoint, "show", Some(&model)).await.ok()?;
        return shown["model_info"].as_object()?.iter().find(|(key, _)| key.ends_with(".context_length"))?.1.as_u64();
    }
    // Without a prompt, this only loads it.
    ask(transport, endpoint, "generate", Some(&model)).await.ok();
    window_among(&ask(transport, endpoint, "ps", None).await.ok()?, name)
}

fn window_among(running: &Value, name: &str) -> Option<u64> {
    let bare = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let entry =
        running["models"].as_array()?.iter().find(|entry| entry["name"].as_str().map(bare) == Some(bare(name)))?;
    entry["context_length"].as_u64()
}

/// Fails as other servers would, if the prompt does not fit. In doubt Ollama counts it, and keeps it cached for the request.
pub async fn refuse_overflow(transport: &Transport, exchange: &Exchange<'_>, window: u64) -> Result<(), Failure> {
    let overflow = || Failure {
        kind: FailureKind::Overflow(Some(window)),
        message: format!(
            "Ollama runs it with a window of {window} tokens, which OLLAMA_CONTEXT_LENGTH sets for its server"
        ),
    };
    let estimate = exchange.tokens.estimate;
    if exchange.tokens.most <= window {
        return Ok(());
    }
    let trial = trial_of(serde_json::from_slice(&exchange.body.to_vec()).unwrap_or_default());
    match ask(transport, &exchange.model.endpoint, "chat", Some(&trial)).await.map_err(Failure::from) {
        Err(failure) if matches!(failure.kind, FailureKind::Overflow(_)) || estimate > window => Err(overflow()),
        _ => Ok(()),
    }
}

/// A Chat Completions request in Ollama's own terms, for one token and without truncation.
fn trial_of(mut request: Value) -> Value {
    for message in request["messages"].as_array_mut().into_iter().flatten() {
        if let Some(blocks) = message["content"].as_array().cloned() {
            let texts: Vec<&str> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
            let images = blocks.iter().filter_map(|block| Some(block["image_url"]["url"].as_str()?.split_once(',')?.1));
            message["images"] = images.collect();
            message["content"] = texts.join("\n\n").into();
        }
        message["thinking"] = message["reasoning"].take();
        for call in message["tool_calls"].as_array_mut().into_iter().flatten() {
            let arguments = &mut call["function"]["arguments"];
            *arguments = serde_json::from_str(arguments.as_str().unwrap_or_default()).unwrap_or_default();
        }
    }
    json!({
        "model": request["model"].take(),
        "messages": request["messages"].take(),
        "tools": request["tools"].take(),
        "stream": false,
        "truncate": false,
        "options": {"num_predict": 1},
    })
}
