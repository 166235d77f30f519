//! Finding commands and models without the manual.

use serde_json::json;

use crate::support::*;

/// It chats, and lists `models`.
fn serving(models: &'static [&'static str]) -> Server {
    Server::strict(|request| match request.path.contains("/models") && request.body.is_empty() {
        true => Response::json(200, &json!({"data": Vec::from_iter(models.iter().map(|id| json!({"id": id})))})),
        false => parrot(request),
    })
}

/// Any download would come from the home's own server, which refuses it.
fn without_key(ollama: &Server) -> Home {
    let mut home = Home::with(Server::lenient(|_| Response::error(403, "no")));
    home.write_config("");
    home.variables = vec![("OLLAMA_HOST", ollama.url.clone()), ("HF_ENDPOINT", home.server.url.clone())];
    home
}

#[test]
fn help_fits_a_screen_and_names_only_what_exists() {
    let home = Home::new();
    let help = home.script("/help").ok();
    assert!(help.lines().count() <= 20 && help.lines().all(|line| line.chars().count() < 80), "{help}");
    for name in help.split_whitespace().filter(|word| word.starts_with('/')) {
        home.script(&format!("/help {name}")).ok();
    }
    assert_has(&home.script("/help all").ok(), "/permissions revoke");
}

#[test]
fn a_slash_shows_the_matching_commands() {
    let home = Home::configured("[macros]\nqed = []");
    let pty = home.repl(&[]);
    pty.press("/").shows("Starts a side question").press("q").shows("/qed         Your macro").loses("side question");
    pty.press("ueue d").shows("/queue drop  Removes one").loses("/quit").press("rop ").loses("Removes one");
}

#[test]
fn the_model_picker_shows_what_is_known_at_once_and_servers_lists_as_they_come() {
    let home = Home::with(Server::lenient(|request| match request.path.as_str() {
        "/v1/models?limit=1000" => Response::error(401, "no"),
        "/v1/models" => {
            let model = json!({"id": "wombat\u{1b}[2J", "context_length": 32_000, "pricing": {"prompt": "0.000001", "completion": "0.000004"}});
            Response::json(200, &json!({"data": [model, {"id": "numbat"}]})).before_end(Step::Hold)
        }
        _ => Response::json(200, &json!({"models": []})),
    }));
    home.configure("[models.fast]\nid = 'claude:b'\ncontext = 200000\nprice = {input = 3, output = 15}");
    let pty = home.repl(&[]);
    pty.enter("/model").shows("● chat:a").shows("200k      3.00     15.00").shows("No list from claude: HTTP 401");
    home.server.await_requests(4);
    pty.shows("Asking chat");
    home.server.release();
    pty.shows("chat:wombat␛[2J")
        .shows("32k      1.00      4.00")
        .enter("chat numb")
        .shows("The model is now chat:numbat.");
    pty.enter("/model").shows("Model:").enter("gem:unlisted").shows("The model is now gem:unlisted.");
}

#[test]
fn without_a_key_the_first_screen_says_so_and_offers_a_running_server() {
    let ollama = serving(&["nomic-embed-text", "llama3", "qwen3"]);
    let home = without_key(&ollama);
    let pty = home.repl(&[]);
    pty.shows("No API key is set")
        .shows("export ANTHROPIC_API_KEY")
        .shows("Ollama is running. Use ollama:llama3? /model lists 1 more.");
    pty.shows("Answer y").enter("y").shows("The model is now ollama:llama3").enter("/new").enter("hi").shows("re: hi");
    assert!(ollama.last().model() == "llama3" && home.server.requests().is_empty());
}

#[test]
#[cfg(feature = "local")]
fn a_running_server_is_offered_before_a_download_until_it_is_declined() {
    let (ollama, llama) = (serving(&[]), serving(&["small.gguf"]));
    let home = without_key(&ollama);
    home.write_config(&format!("[providers.llamacpp]\nbase_url = '{}/v1'", llama.url));
    let offers = |count: usize| {
        move |pty: &Pty| pty.text().matches("llama.cpp is running").count() == count && pty.text().contains("Answer y")
    };
    let pty = home.repl(&[]);
    pty.until("an offer", offers(1)).enter("hi").until("another", offers(2)).enter("y").shows("re: hi");
    assert_lacks(&pty.text(), "Download");
    home.repl(&[]).until("an offer", offers(1)).enter("n").loses("Answer y").enter("hi").shows("Download SmolLM2");
    assert!(home.server.requests().is_empty());
}
