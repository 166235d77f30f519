//! Recorded streams give their expected result, however the bytes are cut.

use std::path::Path;

use bytes::Bytes;
use digress::internals::provider::{Delta, Draft, stream};
use digress::internals::session::{Api, Setup};
use futures_util::FutureExt;
use serde_json::{Value, json};

use crate::support::{assert_has, cases, corpus, list, source, text};

pub fn api_of(path: &Path) -> Api {
    serde_json::from_value(json!(path.parent().unwrap().file_name().unwrap().to_str())).unwrap()
}

pub fn decode(api: Api, bytes: &[u8], mut chunk_size: impl FnMut() -> usize) -> Value {
    let mut rest = Bytes::copy_from_slice(bytes);
    let chunks = std::iter::from_fn(|| (!rest.is_empty()).then(|| Ok(rest.split_to(chunk_size().min(rest.len())))));
    let (mut shown, mut reasoning) = (String::new(), String::new());
    let mut draft = Draft::new(|delta| match delta {
        Delta::Text(text) => shown.push_str(text),
        Delta::Reasoning(text) => reasoning.push_str(text),
        _ => {}
    });
    let error = stream::decode(api, futures_util::stream::iter(chunks), &mut draft, || {})
        .now_or_never()
        .unwrap()
        .err()
        .map(|failure| failure.message);
    let (usage, stop) = (draft.usage, draft.stop_word.clone());
    let message = draft.finish(&Setup::default(), None, None);
    assert_eq!(message.text(), shown);
    let calls: Vec<_> = message
        .calls()
        .map(|call| json!([call.name, serde_json::from_str::<Value>(&call.arguments).unwrap_or(json!(call.arguments))]))
        .collect();
    json!({"text": shown, "reasoning": reasoning, "calls": calls, "usage": usage, "stop": stop, "error": error})
}

fn check(folder: &Path) {
    for (path, expected) in cases(folder, "sse") {
        let (bytes, name, mut random) = (std::fs::read(&path).unwrap(), path.display(), fastrand::Rng::with_seed(1));
        let whole = decode(api_of(&path), &bytes, || usize::MAX);
        for largest in [1, 2, 7, 100, 5000] {
            assert_eq!(decode(api_of(&path), &bytes, || random.usize(1..=largest)), whole, "{name}");
        }
        ["text", "reasoning", "stop"]
            .iter()
            .for_each(|key| assert_eq!(text(&whole[key]), text(&expected[key]), "{name}: {key}"));
        let call = |call: &Value| {
            json!([call["name"], if call["arguments"].is_null() { &call["raw_arguments"] } else { &call["arguments"] }])
        };
        assert_eq!(list(&whole["calls"]), list(&expected["tool_calls"]).iter().map(call).collect::<Vec<_>>(), "{name}");
        for (own, key) in [("input", "input_tokens"), ("cached", "cached_input_tokens"), ("output", "output_tokens")] {
            assert!(
                expected[key].is_null() || whole["usage"][own] == expected[key],
                "{name}: {key} is {}",
                whole["usage"]
            );
        }
        assert_eq!(whole["error"].is_null(), expected["error"].is_null(), "{name}: {}", whole["error"]);
        assert_has(&text(&whole["error"]), &text(&expected["error"]));
    }
}

#[test]
fn our_own_streams() {
    check(&source("tests/fixtures/streams"));
}

#[test]
#[ignore = "needs DIGRESS_TEST_CORPUS"]
fn recorded_streams() {
    check(&corpus("streams"));
}
