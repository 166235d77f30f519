//! Ollama and llama.cpp, as fakes. `real_servers` has the programs themselves.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::*;

fn words_in(request: &Request) -> usize {
    request.said().iter().map(|text| text.split_whitespace().count()).sum()
}

/// A word is a token. Like the real one, it names a window only for a loaded model, and cuts a long chat unseen.
fn ollama(window: usize, more: &str) -> Home {
    let is_loaded = AtomicBool::new(false);
    let home = Home::with(Server::lenient(move |request| match &*request.path {
        "/api/ps" => {
            let loaded =
                is_loaded.load(Ordering::SeqCst).then(|| json!({"name": "m:latest", "context_length": window}));
            Response::json(200, &json!({"models": Vec::from_iter(loaded)}))
        }
        "/api/generate" => {
            is_loaded.store(true, Ordering::SeqCst);
            Response::json(200, &json!({"done": true}))
        }
        "/api/chat" if request.json()["truncate"] == false && words_in(request) > window => {
            Response::json(400, &json!({"error": "the input length exceeds the context length"}))
        }
        "/api/chat" => Response::json(200, &json!({"done": true})),
        _ if words_in(request) > window => Response::of(&Reply::text("truncated unseen"), request),
        _ if request.last().ends_with("a a") || request.last().ends_with("a a ") => {
            Response::of(&Reply::text("read it"), request)
        }
        _ => {
            let events = parrots_reply(request).events(request);
            Response::stream(events.iter().map(|event| event.replace("reasoning_content", "reasoning")))
        }
    }));
    home.configure(&format!("model = 'ollama:m'\n{more}\n[providers.ollama]\nbase_url = '{}/v1'", home.server.url));
    home
}

#[test]
fn ollama_is_asked_for_its_window_so_a_long_prompt_is_not_refused_on_a_guess() {
    let home = ollama(32_768, "");
    let shown = home.script(&format!("{}\n/context", "a ".repeat(20_000))).ok();
    assert_has(&shown, "read it");
    assert_has(&shown, "/33k");
}

#[test]
fn ollama_never_truncates_unseen_whatever_the_config_says() {
    for more in ["", "[models.'ollama:m']\ncontext = 100000"] {
        let home = ollama(2048, more);
        // By its bytes, this would fit.
        let ran = home.script(&"a ".repeat(2100)).fails("window of 2048 tokens");
        assert_eq!(ran.err.contains("`context` in config.toml cannot raise that"), !more.is_empty());
        let ran = home.script(&format!("{}\n", "a ".repeat(600)).repeat(8));
        assert_eq!(ran.ok(), "read it\n".repeat(8));
        let chats = home.server.requests().into_iter().filter(|request| request.path.starts_with("/v1"));
        assert!(chats.into_iter().all(|request| words_in(&request) <= 2048));
    }
}

#[test]
fn ollama_gets_its_reasoning_back_with_a_call() {
    let home = ollama(32_768, "");
    home.script("think call nothing {}").ok();
    let reply = home.server.last().messages()[1].clone();
    assert_eq!((&reply["reasoning"], &reply["reasoning_content"]), (&json!("pondering"), &Value::Null));
}

#[test]
fn llama_server_is_asked_for_its_window() {
    let home = Home::answering(|request| match &*request.path {
        "/props?model=m" => Response::json(200, &json!({"default_generation_settings": {"n_ctx": 12_000}})),
        _ => parrot(request),
    });
    home.configure(&format!("model = 'llamacpp:m'\n[providers.llamacpp]\nbase_url = '{}/v1'", home.server.url));
    assert_has(&home.script("a\n/context").ok(), "12k");
}

#[test]
fn a_window_that_the_user_has_raised_is_seen_at_the_next_turn() {
    static IS_RAISED: AtomicBool = AtomicBool::new(false);
    let home = Home::with(Server::lenient(|request| {
        let window = if IS_RAISED.load(Ordering::SeqCst) { 32_768 } else { 2048 };
        match &*request.path {
            "/api/ps" => Response::json(200, &json!({"models": [{"name": "m", "context_length": window}]})),
            "/api/chat" if words_in(request) > window => {
                Response::error(400, "the input length exceeds the context length")
            }
            "/api/chat" => Response::json(200, &json!({"done": true})),
            _ => Response::of(&Reply::text("read it"), request),
        }
    }));
    home.configure(&format!("model = 'ollama:m'\n[providers.ollama]\nbase_url = '{}/v1'", home.server.url));
    let mut rpc = home.rpc(&[]);
    assert_eq!(rpc.call("send", json!({"text": format!("few{}words", " ".repeat(30_000))}))["text"], "read it");
    rpc.command("/clear");
    assert_has(&rpc.refusal(&"a ".repeat(5000)), "2048 tokens");
    IS_RAISED.store(true, Ordering::SeqCst);
    rpc.command("/retry");
    assert_eq!(words_in(&home.server.last()), 5000);
    assert_eq!(home.server.last().path, "/v1/chat/completions");
}
