//! Servers that are almost, but not quite, OpenAI.

use digress::internals::session::Api;
use serde_json::{Value, json};

use crate::streams::decode;
use crate::support::*;

/// Each is from the source or the bug reports of the server named.
const OVERFLOWS: [(&str, &str); 22] = [
    ("GitHub Models", "Request body too large for gpt-4o model. Max size: 8000 tokens."),
    ("xAI", "This model's maximum prompt length is 131072 but the request contains 537812 tokens."),
    ("Ollama", "prompt too long; exceeded max context length by 4 tokens"),
    ("Ollama", "the prompt is longer than the context length currently available to the model"),
    ("Ollama", "the input length exceeds the context length"),
    ("OpenRouter", "Input length 131393 exceeds the maximum allowed input length of 131040 tokens."),
    ("LM Studio", "The model is loaded with context length of only 32768 tokens, which is not enough."),
    (
        "LM Studio",
        "Input does not fit in context length. The input has 33000 tokens, but the context length only supports 32768 tokens.",
    ),
    ("LM Studio", "The number of tokens to keep from the initial prompt is greater than the context length"),
    ("llama.cpp", "Context size has been exceeded."),
    ("llama.cpp", "request (40000 tokens) exceeds the available context size (32768 tokens), try increasing it"),
    ("vLLM", "The decoder prompt (length 40000) is longer than the maximum model length of 32768."),
    ("vLLM", "This model's maximum context length is 32768 tokens. However, you requested 40000 tokens"),
    ("Bedrock", "Input is too long for requested model."),
    ("Copilot", "prompt token count of 140000 exceeds the limit of 128000"),
    ("MiniMax", "invalid params, context window exceeds limit"),
    ("Kimi", "Your request exceeded model token limit: 262144 (requested: 291351)"),
    ("Mistral", "Prompt contains 140000 tokens, too large for model with 131072 maximum context length"),
    (
        "Cerebras",
        "Please reduce the length of the messages or completion. Current length is 70000 while limit is 65536",
    ),
    ("DashScope", "Range of input length should be [1, 129024]"),
    ("TGI", "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 32768."),
    ("Gemini", "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)"),
];

fn sse(event: Value) -> String {
    format!("data: {event}\n\n")
}

fn body(content_type: &str, status: u16, text: &str) -> Response {
    Response { status, headers: vec![("content-type", content_type.into())], steps: vec![Step::Send(text.into())] }
}

#[test]
fn an_overflow_is_compacted_however_it_is_worded_and_delivered() {
    let deliveries: [fn(&str) -> Response; 7] = [
        |words| Response::error(400, words),
        |words| Response::error(500, words),
        |words| body("text/plain", 422, words),
        |words| Response::json(200, &json!({"error": words})),
        |words| Response::stream([sse(json!({"error": {"message": words}}))]),
        |words| Response::stream([format!("event: error\n{}", sse(json!({"message": words})))]),
        |words| Response::stream([sse(json!({"object": "error", "message": words, "code": 400}))]),
    ];
    for (place, (server, words)) in OVERFLOWS.into_iter().enumerate() {
        for deliver in [deliveries[0], deliveries[1 + place % 6]] {
            let home =
                Home::answering(move |request| if request.number == 3 { deliver(words) } else { parrot(request) });
            let long = "word ".repeat(2000);
            let ran = home.script(&format!("{long}\n{long}\n{long}\nlast"));
            assert_eq!(ran.out.lines().last(), Some("re: last"), "{server}: {}", ran.err);
            assert_has(&home.server.last().said()[0], "replaced by this summary");
        }
    }
}

/// Each fragment is an index, an id, a name and arguments. An empty one is left out.
fn calls_of(fragments: &[(Option<u64>, &str, &str, &str)]) -> Value {
    let event = |(index, id, name, arguments): &(Option<u64>, &str, &str, &str)| {
        let set = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let call = json!({"index": index, "id": set(id), "function": {"name": set(name), "arguments": set(arguments)}});
        sse(json!({"choices": [{"delta": {"tool_calls": [call]}}]}))
    };
    let stream = fragments.iter().map(event).collect::<String>() + "data: [DONE]\n\n";
    decode(Api::OpenaiChat, stream.as_bytes(), || usize::MAX)["calls"].take()
}

#[test]
fn the_fragments_of_one_call_make_one_call() {
    let (first, second) = (Some(0), Some(1));
    let (start, end, whole) = (r#"{"a":"#, "1}", r#"{"a":1}"#);
    let cases: [(&str, &[_]); 15] = [
        ("bare chunks first", &[(first, "x", "read", ""), (first, "y", "read", ""), (first, "z", "read", whole)]),
        ("a bare chunk last", &[(None, "x", "read", start), (None, "y", "read", end), (None, "z", "read", "")]),
        ("the name under two indices", &[(first, "x", "read", start), (second, "x", "read", end)]),
        ("a new id each time", &[(first, "x", "read", ""), (first, "y", "", start), (first, "z", "", end)]),
        (
            "a new id and the name each time",
            &[(first, "x", "read", start), (first, "y", "read", end), (first, "z", "read", "")],
        ),
        ("new ids and no index", &[(None, "x", "read", ""), (None, "y", "", start), (None, "z", "", end)]),
        ("a new index each time", &[(first, "x", "read", ""), (second, "", "", start), (Some(2), "", "", end)]),
        ("one id under two indices", &[(first, "x", "read", start), (second, "x", "", end)]),
        ("the name last", &[(first, "", "", start), (first, "", "", end), (first, "x", "read", "")]),
        ("the name in pieces", &[(first, "x", "re", ""), (first, "", "ad", ""), (first, "", "", whole)]),
        ("the name each time", &[(first, "x", "read", start), (first, "x", "read", end)]),
        ("all so far each time", &[(first, "x", "read", start), (first, "", "", whole)]),
        ("the whole once more", &[(first, "x", "read", start), (first, "", "", end), (first, "x", "read", whole)]),
        ("empty arguments first", &[(first, "x", "read", "{}"), (first, "", "", start), (first, "", "", end)]),
        ("an empty fragment first", &[(first, "", "", ""), (second, "x", "read", whole)]),
    ];
    for (kind, fragments) in cases {
        assert_eq!(calls_of(fragments), json!([["read", {"a": 1}]]), "{kind}");
    }
    let first_form = sse(json!({"choices": [{"delta": {"function_call": {"name": "read", "arguments": {"a": 1}}}}]}));
    assert_eq!(decode(Api::OpenaiChat, first_form.as_bytes(), || 9)["calls"], json!([["read", {"a": 1}]]));
}

#[test]
fn two_calls_of_one_tool_stay_two() {
    let (first, second) = (Some(0), Some(1));
    let (start, one, two) = (r#"{"a":"#, r#"{"a":1}"#, r#"{"a":2}"#);
    let cases: [(&str, &[_]); 5] = [
        ("one index", &[(first, "x", "read", one), (first, "y", "read", start), (first, "", "", "2}")]),
        (
            "one id",
            &[
                (first, "x", "read", start),
                (second, "x", "read", start),
                (first, "x", "", "1}"),
                (second, "x", "", "2}"),
            ],
        ),
        ("neither", &[(None, "", "read", one), (None, "", "read", two)]),
        (
            "names first",
            &[(None, "x", "read", ""), (None, "y", "read", ""), (None, "x", "", one), (None, "y", "", two)],
        ),
        ("a wrong index", &[(first, "x", "read", one), (second, "y", "read", start), (first, "y", "", "2}")]),
    ];
    for (kind, fragments) in cases {
        assert_eq!(calls_of(fragments), json!([["read", {"a": 1}], ["read", {"a": 2}]]), "{kind}");
    }
}

#[test]
fn two_tools_under_one_id_keep_their_own_arguments() {
    for index in [None, Some(0)] {
        let calls = calls_of(&[(index, "x", "list", "{}"), (index, "x", "read", r#"{"a":2}"#)]);
        assert_eq!(calls, json!([["list", {}], ["read", {"a": 2}]]));
    }
}

#[test]
fn geminis_signature_on_a_chat_call_goes_back_to_it_alone() {
    let signed = r#""extra_content":{"google":{"thought_signature":"sealed"}}"#;
    let home = Home::answering(move |request| {
        let events = parrots_reply(request).events(request);
        Response::stream(events.iter().map(|event| event.replace("\"id\":", &format!("{signed},\"id\":"))))
    });
    home.script("call nothing {}").ok();
    home.resume("later").ok();
    assert_has(&home.server.last().body, signed);
    home.resume("/model chat:b\nelsewhere").ok();
    assert_lacks(&home.server.last().body, "sealed");
}

#[test]
fn a_whole_reply_in_place_of_a_stream_is_read_with_its_call() {
    let home = Home::answering(|request| {
        if request.ends_with_result() {
            return parrot(request);
        }
        let function = json!({"name": "nothing", "arguments": "{}"});
        let reply = match request.api() {
            crate::support::Api::Chat => {
                json!({"choices": [{"message": {"content": "whole", "tool_calls": [{"id": "x", "function": function}]}}]})
            }
            crate::support::Api::Responses => json!({"object": "response", "status": "completed", "output": [
                {"type": "message", "content": [{"type": "output_text", "text": "whole"}]},
                {"type": "function_call", "call_id": "x", "name": "nothing", "arguments": "{}"},
            ]}),
            crate::support::Api::Anthropic => json!({"type": "message", "stop_reason": "tool_use", "content": [
                {"type": "text", "text": "whole"},
                {"type": "tool_use", "id": "x", "name": "nothing", "input": {}},
            ]}),
            crate::support::Api::Gemini => json!([{"candidates": [{"finishReason": "STOP", "content": {"parts": [
                {"text": "whole"},
                {"functionCall": {"name": "nothing", "args": {}}},
            ]}}]}]),
        };
        body("application/json", 200, &format!("\n \n{reply:#}"))
    });
    for model in MODELS {
        assert_eq!(home.run(&["-m", model], "a").ok(), "whole\ndone\n", "{model}");
    }
}

#[test]
fn heartbeats_and_a_character_split_over_two_events_do_no_harm() {
    let home = Home::answering(|request| {
        let reply = Reply { deltas: vec!["a HIGH".into(), "LOW b".into()], ..Reply::default() };
        let beats = "data: null\n\ndata: ping\n\ndata: [KEEP-ALIVE]\n\ndata:\n\n: comment\n\ndata: {}\n\n";
        let odd = |event: &String| beats.to_owned() + &event.replace("HIGH", "\\ud83d").replace("LOW", "\\ude00");
        Response::stream(reply.events(request).iter().map(odd))
    });
    for model in MODELS {
        assert_eq!(home.cli(&["run", "-m", model, "a"]).ok(), "a 😀 b\n", "{model}");
    }
}

#[test]
fn events_without_a_blank_line_between_them_are_read() {
    let home = Home::answering(|request| {
        Response::stream(Reply::in_pieces("one two", 4).events(request).iter().map(|event| event.replace("\n\n", "\n")))
    });
    assert_eq!(home.cli(&["run", "a"]).ok(), "one two\n");
}

#[test]
fn a_connection_that_closes_before_any_answer_is_replaced_at_once() {
    let home = Home::answering(|request| match request.number {
        1 => Response::hang_up(),
        _ => parrot(request),
    });
    let ran = home.script("a\nb");
    assert_lacks(&ran.err, "retrying");
    assert_eq!(ran.ok(), "re: a\nre: b\n");
}

#[test]
fn a_base_url_may_be_the_whole_address_of_a_request() {
    let home = Home::new();
    for path in ["/v1/chat/completions", "/api/responses", "/v1/messages"] {
        home.configure(&format!("[providers.lab]\nbase_url = '{}{path}/'", home.server.url));
        assert_eq!(home.cli(&["run", "-m", "lab:m", "a"]).ok(), "re: a\n");
        assert_eq!(home.server.last().path, path);
    }
}

#[test]
fn a_404_shows_the_address_and_a_web_page_becomes_a_line() {
    let page = "<!DOCTYPE html>\n<html><head><style>p {}</style></head><body><h1>502 Bad Gateway</h1>\n<p>nginx</p></body></html>";
    let home = Home::answering(move |request| match request.model() {
        "lost" => body("text/plain", 404, "404 page not found"),
        _ => body("text/html", 502, page),
    });
    home.configure("[limits]\nretries = 0");
    home.cli(&["run", "-m", "chat:lost", "a"]).fails(&format!("{}/v1/chat/completions", home.server.url));
    home.cli(&["run", "a"]).fails("HTTP 502: 502 Bad Gateway · nginx");
}
