//! Requests suit the particular model and provider from the first try.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use image::{ImageFormat, RgbImage};
use serde_json::{Value, json};

use crate::support::*;
use crate::tools::call;

/// The built-in providers, each at the fake server.
fn with_providers(more: &str) -> Home {
    let mut home = Home::new();
    stand_in_for_providers(&mut home, more);
    home
}

fn stand_in_for_providers(home: &mut Home, more: &str) {
    let url = home.server.url.clone();
    let table = |name| format!("[providers.{name}]\nbase_url = '{url}/v1'\n");
    let tables = ["anthropic", "gemini", "groq", "deepseek", "openrouter"].map(table).concat();
    home.configure(&format!("{more}\n{tables}{}api = 'openai-responses'\n", table("openai")));
    home.variables = vec![("AZURE_OPENAI_ENDPOINT", url), ("AZURE_OPENAI_API_KEY", "key".into())];
}

/// An MCP server that offers these tools.
pub fn offer_tools(home: &Home, name: &str, tools: Value) -> String {
    home.write("tools.json", json!({"tools": tools}).to_string());
    let script = r#"while read -r line; do
        id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
        case $line in
            *'"initialize"'*) answer='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
            *tools/list*) answer="\"result\":$(cat tools.json)";;
            *) answer='"error":{"code":-32601,"message":"unknown"}';;
        esac
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$answer"
    done"#;
    home.write("server.sh", script);
    format!("[mcp.{name}]\ncommand = 'sh'\nargs = ['server.sh']\ncwd = '.'\nautoconnect = true\n")
}

#[test]
fn a_thinking_level_that_a_model_lacks_becomes_its_nearest_with_one_notice() {
    let home = with_providers("");
    let cases = [
        ("openai:gpt-6.2-sol", "off", "low"),
        ("openai:gpt-6.2-sol", "minimal", "low"),
        ("openai:gpt-6.2-sol", "max", "max"),
        ("openai:gpt-5.1", "minimal", "low"),
        ("anthropic:claude-opus-4-6", "xhigh", "high"),
        ("groq:openai/gpt-oss-120b", "off", "low"),
        ("groq:openai/gpt-oss-120b", "max", "high"),
        ("gemini:gemini-3.8-flash", "xhigh", "high"),
        ("gemini:gemini-4-neon", "xhigh", "xhigh"),
        ("chat:unheard-of", "minimal", "minimal"),
    ];
    for (model, wanted, sent) in cases {
        let ran = home.run(&["-m", model], format!("/think {wanted}\na\nb"));
        assert_eq!(home.server.last().think_level(), sent, "{model}");
        let notice = format!("has no thinking level {wanted}, so it gets {sent}");
        assert_eq!(ran.err.matches(&notice).count(), usize::from(wanted != sent), "{}", ran.err);
    }
    home.server.assert_refused_nothing();
}

#[test]
fn a_model_that_thinks_unasked_shows_it_and_can_be_told_not_to() {
    let home = with_providers("");
    let sent = |model, lines| {
        home.run(&["-m", model], lines).ok();
        home.server.last().json().clone()
    };
    assert_eq!(sent("anthropic:claude-sonnet-5-5", "a")["thinking"]["display"], "summarized");
    assert_eq!(sent("anthropic:claude-sonnet-5-5", "/think off\na")["thinking"], json!({"type": "between_tools"}));
    assert_eq!(sent("anthropic:claude-haiku-4-5", "a")["thinking"], Value::Null);
    assert_eq!(sent("openai:gpt-6.2-sol", "a")["reasoning"], json!({"summary": "auto"}));
    assert_eq!(sent("gemini:gemini-3.8-flash", "a")["generationConfig"]["thinkingConfig"]["includeThoughts"], true);
}

#[test]
fn temperature_and_output_limit_are_fitted_with_a_notice() {
    let models = ["anthropic:claude-sonnet-5-5", "openai:gpt-6.2-sol", "openai:gpt-4o"];
    let home =
        with_providers(&models.map(|id| format!("[models.'{id}']\ntemperature = 0.5\nmax_output = 20000\n")).concat());
    for model in &models[..2] {
        assert_has(&home.cli(&["run", "-m", model, "a"]).err, "takes no temperature");
    }
    assert_has(&home.cli(&["run", "-m", models[2], "a"]).err, "writes at most 16384 tokens");
    let last = home.server.last();
    assert_eq!((&last.json()["temperature"], &last.json()["max_output_tokens"]), (&json!(0.5), &json!(16384)));
    home.server.assert_refused_nothing();
}

#[test]
fn a_model_that_is_newer_than_the_catalogue_gets_its_familys_settings() {
    let home = with_providers("[models.'anthropic:claude-sonnet-5-9']\ntemperature = 0.5");
    for model in ["claude-sonnet-5-6", "claude-opus-5-6", "claude-sonnet-5-9"] {
        home.run(&["-m", &format!("anthropic:{model}")], "/think high\na").ok();
        let request = home.server.last();
        assert_eq!((&request.json()["max_tokens"], &*request.think_level()), (&json!(32_000), "high"));
    }
    home.server.assert_refused_nothing();
}

#[test]
fn tools_go_to_responses_on_azure_and_behind_a_gateway_that_asks_for_it() {
    let mut home = with_providers("toolsets = ['read']");
    home.variables[1] = ("AZURE_OPENAI_AD_TOKEN", "from-entra".into());
    home.run(&["-m", "azure:gpt-6.2-sol"], call("list_files", json!({}))).ok();
    let request = home.server.last();
    assert_eq!((&*request.path, &*request.headers["authorization"]), ("/openai/v1/responses", "Bearer from-entra"));
    home.server.assert_refused_nothing();

    let mut home = Home::with(Server::lenient(|request| match strict::check(request) {
        Ok(()) => parrot(request),
        Err(rule) => Response::error(400, &rule.to_string()),
    }));
    home.configure("toolsets = ['read']");
    home.variables = vec![("OPENAI_BASE_URL", format!("{}/v1", home.server.url))];
    assert_eq!(home.run(&["-m", "openai:gpt-6.2-sol"], "a\nb").ok(), "re: a\nre: b\n");
    let apis: Vec<Api> = home.server.requests().iter().map(|request| request.api()).collect();
    assert_eq!(apis, [Api::Chat, Api::Responses, Api::Responses]);
}

#[test]
fn a_history_from_another_model_suits_each_strict_one() {
    let home = with_providers("toolsets = ['read']\n[limits]\nsteps = 1");
    for model in ["deepseek:deepseek-flash", "chat:mistral-large", "gemini:gemini-3.8-flash", "openai:gpt-6.2-sol"] {
        // The step limit leaves a result as the last message.
        home.run(&["--keep-going"], format!("plain\ncall nothing {{}}\n/model {model}\nafter a result\nonce more"));
        assert_eq!(home.server.last().last(), "once more");
    }
    home.server.assert_refused_nothing();
}

#[test]
fn odd_tool_schemas_and_names_suit_every_api() {
    let home = Home::new();
    let variants = json!([{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {"type": "array"}}}]);
    let tools = json!([
        {"name": "bare", "inputSchema": {}},
        {"name": "either", "inputSchema": {"type": "object", "oneOf": variants}},
        {"name": "letters", "inputSchema": {"type": "object", "properties": {"a": {"pattern": "\\p{L}+"}}}},
    ]);
    home.configure(&offer_tools(&home, "1st", tools));
    for model in MODELS {
        home.cli(&["run", "-m", model, "a"]).ok();
        assert_eq!(home.server.last().tools().iter().filter(|name| name.contains("1st")).count(), 3);
    }
    home.server.assert_refused_nothing();
}

#[test]
fn a_schema_of_many_variants_or_levels_leaves_the_session_readable() {
    let home = Home::new();
    let variants: Vec<Value> = (0..200).map(|kind| json!({"properties": {"kind": {"const": kind}}})).collect();
    let deep = (0..61).fold(json!({}), |inner, _| json!({"properties": {"a": inner}}));
    let tools = json!([{"name": "wide", "inputSchema": {"oneOf": variants}}, {"name": "deep", "inputSchema": deep}]);
    home.configure(&offer_tools(&home, "s", tools));
    home.script("a").ok();
    home.resume("b").ok();
    assert_has(&home.server.last().body, r#"{"const":198},{"const":199}]"#);
}

fn encoded(picture: &RgbImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn an_image_is_brought_within_the_limits_and_one_within_them_is_left_alone() {
    let home = Home::new();
    let mut noise = RgbImage::new(1200, 1200);
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let small = encoded(&RgbImage::new(4, 4), ImageFormat::Png);
    home.write("heavy.png", encoded(&noise, ImageFormat::Png));
    home.write("tall.png", encoded(&RgbImage::new(10, 9000), ImageFormat::Png));
    home.write("moving.gif", encoded(&RgbImage::new(4, 4), ImageFormat::Gif));
    home.write("small.png", &small);
    home.run(&["-m", "claude:a"], "/attach heavy.png tall.png moving.gif small.png\nlook\nagain").ok();
    home.server.assert_refused_nothing();
    let request = home.server.last();
    let images: Vec<&Value> =
        list(&request.messages()[0]["content"]).iter().filter_map(|block| block.get("source")).collect();
    let types: Vec<String> = images.iter().map(|image| text(&image["media_type"])).collect();
    assert_eq!(types, ["image/jpeg", "image/png", "image/png", "image/png"]);
    assert_eq!(images[3]["data"], BASE64_STANDARD.encode(small));
}

fn images_sent(home: &Home) -> usize {
    home.server.last().body.matches(r#""type":"image""#).count()
}

#[test]
fn a_chat_with_claude_outlasts_any_number_of_screenshots() {
    let mut noise = RgbImage::new(1000, 1000);
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let small = RgbImage::new(4, 4);
    let cases = [
        (RgbImage::new(2560, 8), "claude-haiku-4-5", 21, 21),
        (small.clone(), "claude-haiku-4-5", 101, 50),
        (small, "claude-sonnet-5-5", 101, 101),
        (noise, "claude-sonnet-5-5", 8, 4),
    ];
    for (picture, model, count, kept) in cases {
        let home = Home::configured(&format!("model = 'claude:{model}'"));
        home.write("shot.png", encoded(&picture, ImageFormat::Png));
        let ran = home.script(&"/attach shot.png\nthink about it\n".repeat(count));
        assert_eq!(ran.err.contains("leaves out the oldest"), kept < count, "{}", ran.err);
        assert_eq!((ran.code, images_sent(&home)), (Some(0), kept));
        home.resume("/compact\nmore").ok();
        home.server.assert_refused_nothing();
    }
}

#[test]
fn so_does_a_stored_one_whose_screenshots_were_never_scaled() {
    let home = Home::configured("model = 'claude:a'");
    let [narrow, wide] = [4, 2560].map(|width| encoded(&RgbImage::new(width, 8), ImageFormat::Png));
    home.write("shot.png", &narrow);
    home.script(&("/attach shot.png\nlook\n".repeat(21) + "/save a.jsonl")).ok();
    home.write("a.jsonl", home.read("a.jsonl").replace(&BASE64_STANDARD.encode(narrow), &BASE64_STANDARD.encode(wide)));
    home.script("/load a.jsonl\nmore").ok();
    assert_eq!(images_sent(&home), 10);
    assert_has(&home.server.last().said()[0], "shot.png is left out");
    home.resume("/compact").ok();
    home.server.assert_refused_nothing();
}

#[test]
fn any_providers_key_chooses_a_model() {
    for (provider, variable) in
        [("openrouter", "OPENROUTER_API_KEY"), ("groq", "GROQ_API_KEY"), ("deepseek", "DEEPSEEK_API_KEY")]
    {
        let mut home = Home::new();
        home.write_config(&format!("[providers.{provider}]\nbase_url = '{}/v1'", home.server.url));
        home.variables = vec![(variable, "key".into())];
        assert_eq!(home.cli(&["run", "a"]).ok(), "re: a\n");
        assert_has(&home.journal(), &format!("\"{provider}:"));
    }
}

#[test]
fn headers_and_body_fields_are_sent_and_stay_secret() {
    let (header, field) = ("header-secret-0123456789", "field-secret-0123456789");
    let home = Home::answering(move |request| match &*request.last() {
        "echo" => Response::error(403, &format!("{header} and {field} are unknown")),
        _ => parrot(request),
    });
    home.configure(&format!(
        "[providers.lab]\nbase_url = '{}/v1'\nheaders = {{ X-Team = '{header}', X-Tier = 'low' }}\n\
         body = {{ user = '{field}', stream_options = {{ more = 1 }} }}\n\
         [models.'lab:m']\nheaders = {{ X-Tier = 'high' }}\nbody = {{ top_k = 3 }}",
        home.server.url
    ));
    let ran = home.run(&["-m", "lab:m", "--keep-going"], "a\n/config\n/export out.json\necho");
    let request = home.server.last();
    assert_eq!((&*request.headers["x-team"], &*request.headers["x-tier"]), (header, "high"));
    assert_eq!((&request.json()["user"], &request.json()["top_k"]), (&json!(field), &json!(3)));
    assert_eq!(request.json()["stream_options"], json!({"include_usage": true, "more": 1}));
    assert_has(&ran.err, "are unknown");
    let prompt = home.cli(&["debug", "prompt", "--show-sensitive"]).ok();
    assert_lacks(&[ran.out, ran.err, home.journal(), home.read("out.json"), prompt].concat(), "secret-0123456789");
}

#[test]
fn no_part_of_a_secret_value_shows_and_an_ordinary_one_stays_in_files() {
    let home = Home::answering(|request| {
        let words = format!("{} {}", "x ".repeat(request.last().parse().unwrap()), request.json()["auth"]);
        Response::stream([format!("data: {}\n\n", json!({"error": {"message": words}}))])
    });
    home.configure(
        "[models.tuned]\nid = 'chat:a'\n\
         body = { also = ['claude-sonnet-4-5', 'acme-corp'], auth = { pin = 'k9z7', account = 987654321, key = 'acme-corp.SECRET\"SECRET' } }",
    );
    for padding in [0, 265, 267, 269, 271, 273] {
        let ran = home.cli(&["run", "-m", "tuned", &padding.to_string()]).fails("chat:a");
        ["SECRET", "k9z7", "987654321"].iter().for_each(|secret| assert_lacks(&ran.err, secret));
    }
    home.write("a.py", "MODEL = 'claude-sonnet-4-5'");
    home.cli(&["run", "-f", "a.py", "0"]);
    assert_has(&home.server.last().body, "MODEL = 'claude-sonnet-4-5'");
    assert_lacks(&home.server.last().body, "acme-corp");
    home.configure("[models.'chat:a']\nheaders = 'Authorization: SECRET'");
    assert_lacks(&home.script("0").fails("line 3: invalid type").err, "SECRET");
}

#[test]
fn openrouters_price_and_the_cause_behind_its_error_are_shown() {
    let mut home = Home::answering(|request| match &*request.last() {
        "fail" => {
            let raw = json!({"error": {"message": "the upstream's own words"}}).to_string();
            Response::json(400, &json!({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}))
        }
        _ => Response::stream(
            Reply::text("a")
                .events(request)
                .iter()
                .map(|event| event.replace("\"completion_tokens\"", "\"cost\":1.25,\"completion_tokens\"")),
        ),
    });
    stand_in_for_providers(&mut home, "model = 'openrouter:anthropic/claude-sonnet-5.5'");
    assert_has(&home.script("a\n/usage").ok(), "$1.25");
    assert_has(&home.server.last().body, "cache_control");
    home.script("fail").fails("Provider returned error: the upstream's own words");
}

#[test]
fn anthropic_says_why_it_declines_and_a_spend_limit_is_final() {
    let home = Home::answering(|request| match &*request.last() {
        "spend" => Response::json(
            429,
            &json!({"error": {"message": "no more", "details": {"error_code": "enforced_spend_limit_reached"}}}),
        ),
        _ => Response::stream(Reply::text("I").events(request).iter().map(|event| {
            event.replace("\"end_turn\"", "\"refusal\",\"stop_details\":{\"explanation\":\"it is about locks\"}")
        })),
    });
    home.cli(&["run", "-m", "claude:a", "spend"]).fails("no more");
    assert_eq!(home.server.requests().len(), 1);
    assert_has(&home.cli(&["run", "-m", "claude:a", "a"]).err, "it is about locks");
}

#[test]
fn geminis_paged_reply_is_one_reply_and_a_malformed_one_is_no_filter() {
    let home = Home::answering(|request| {
        let (piece, ending) = match (&*request.last(), request.json()["continuationToken"].as_str()) {
            ("odd", _) => ("odd", "\"MALFORMED_RESPONSE\""),
            (_, None) => ("first, ", "\"CONTINUATION\",\"continuationToken\":\"next\""),
            (_, Some(token)) => (token, "\"STOP\""),
        };
        Response::stream(Reply::text(piece).events(request).iter().map(|event| event.replace("\"STOP\"", ending)))
    });
    assert_eq!(home.cli(&["run", "-m", "gem:a", "a"]).ok(), "first, next\n");
    let ran = home.cli(&["run", "-m", "gem:a", "odd"]);
    assert_has(&ran.err, "MALFORMED_RESPONSE");
    assert_lacks(&ran.err, "filter");
}
