//! Programs that we did not write, started on loopback. `DIGRESS_TEST_GGUF` names a small chat model's file.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::support::*;

const WINDOW: &str = "2048";
/// A small model calls a tool only if it is given no choice, and then it would do so for ever.
const ONE_TOOL_STEP: &str = "[limits]\nsteps = 1\n";

fn model_file() -> String {
    std::env::var("DIGRESS_TEST_GGUF").expect("DIGRESS_TEST_GGUF is not set")
}

fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// It ends with its children when it is dropped.
struct Program(Child);

impl Program {
    fn start(command: &mut Command, address: SocketAddr, health_path: &str) -> Self {
        let program = Self(command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let health = || {
            let mut stream = TcpStream::connect(address)?;
            write!(stream, "GET {health_path} HTTP/1.1\r\nHost: {address}\r\n\r\n")?;
            let mut status = [0; 12];
            stream.read_exact(&mut status).map(|()| status.ends_with(b"200"))
        };
        eventually("the server", || health().unwrap_or(false));
        program
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(&self.0), Signal::KILL).ok();
        self.0.wait().ok();
    }
}

/// The aliases `plain`, `endless` and `calling`, whose requests get the fields of `forcing_a_call`.
fn aliases(id: &str, forcing_a_call: &str) -> String {
    let alias = |name: &str, most: u32| format!("[models.{name}]\nid = '{id}'\ntemperature = 0\nmax_output = {most}\n");
    let tables = [alias("plain", 24), alias("endless", 1500), alias("calling", 200)].concat();
    format!("model = 'plain'\n{ONE_TOOL_STEP}{tables}body = {forcing_a_call}\n")
}

fn works_with_a_real_model(home: &Home) {
    let out =
        home.script("What is the capital of France?\n/push\nName a colour.\n/pop\nAnd of Italy?\n/session usage").ok();
    ["Paris", "Rome", &format!("/{WINDOW}")].iter().for_each(|wanted| assert_has(&out, wanted));
    assert_lacks(&home.cli(&["debug", "prompt", "--show-sensitive"]).ok(), "colour");

    home.write("lighthouse.txt", "");
    home.script("/model calling\n/toolset load read select=[list_files]\nList the folder `.`.").fails("step limit");
    let out = home.resume("/model plain\n/toolset unload read\nThank you.\n/history").ok();
    assert_has(out.lines().find(|row| row.contains("list_files (ok)")).unwrap(), "lighthouse.txt");
    assert_has(&out, "5  assistant");

    // Each digit is a token, so these are far longer than their bytes suggest, and only the server can tell.
    let digits = |count: usize| "7 ".repeat(count / 2);
    home.script(&digits(3000)).fails("does not fit the context window");
    let ran = home.script(&format!("{} Say noted.\n", digits(800)).repeat(4));
    assert_has(&ran.err, "compacting");
    ran.ok();

    cancels(home, "endless", "Write a very long story about the sea.", "What is the capital of France?", "Paris");
}

fn cancels(home: &Home, model: &str, long_prompt: &str, next_prompt: &str, next_reply: &str) {
    let mut rpc = home.rpc(&["-m", model]);
    let id = rpc.ask("send", json!({"text": long_prompt}));
    rpc.event("text", "");
    rpc.call("cancel", json!({}));
    assert_eq!(rpc.response(id)["result"]["stop"], "interrupted");
    rpc.command("/model plain");
    assert_has(&text(&rpc.call("send", json!({"text": next_prompt}))["text"]), next_reply);
}

#[test]
#[ignore = "needs llama-server and DIGRESS_TEST_GGUF"]
fn llama_server() {
    let (home, address) = (Home::new(), free_address());
    // SmolLM2's own template knows no tools. This one also shows it a call to copy.
    let template = source("tests/fixtures/templates/llama-server.jinja");
    let mut command = home.program("llama-server");
    command.args(["-m", &model_file(), "--host", "127.0.0.1", "--port", &address.port().to_string()]);
    command.args(["--ctx-size", WINDOW, "--parallel", "1", "--offline", "--chat-template-file"]).arg(template);
    let _server = Program::start(&mut command, address, "/health");
    let aliases = aliases("llamacpp:small", "{ tool_choice = 'required' }");
    home.write_config(&format!("{aliases}[providers.llamacpp]\nbase_url = 'http://{address}/v1'"));
    works_with_a_real_model(&home);
}

#[test]
#[ignore = "needs ollama and DIGRESS_TEST_GGUF"]
fn ollama() {
    let (mut home, address) = (Home::new(), free_address());
    home.variables = vec![("OLLAMA_HOST", address.to_string()), ("OLLAMA_NO_CLOUD", "1".into())];
    let _server =
        Program::start(home.program("ollama").arg("serve").env("OLLAMA_CONTEXT_LENGTH", WINDOW), address, "/");
    let template = std::fs::read_to_string(source("tests/fixtures/templates/ollama.tmpl")).unwrap();
    home.write("Modelfile", format!("FROM {}\nTEMPLATE \"\"\"{template}\"\"\"\n", model_file()));
    finish(home.program("ollama").args(["create", "small", "-f", "Modelfile"]), "").ok();
    // Ollama has no `tool_choice`, but takes this JSON for a call.
    let call = "{ const = { name = 'list_files', arguments = { path = '.' } } }";
    let body = format!("{{ response_format = {{ type = 'json_schema', json_schema = {{ schema = {call} }} }} }}");
    home.write_config(&aliases("ollama:small", &body));
    works_with_a_real_model(&home);
}

#[test]
#[ignore = "needs litellm"]
fn litellm_between_any_two_apis() {
    let mut home = Home::with(Server::lenient(|request| match request.said().len() {
        7 if request.last() == "too much" => Response::error(400, "prompt is too long: 40000 tokens > 32000 maximum"),
        _ => parrot(request),
    }));
    home.variables.push(("LITELLM_MASTER_KEY", format!("sk-{:032x}", fastrand::u128(..))));
    let (address, url) = (free_address(), &home.server.url);
    let model = |name: &str, model: &str, base: &str| json!({"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": "k"}});
    let models = [model("gpt", "hosted_vllm/a", &format!("{url}/v1")), model("claude", "anthropic/a", url)];
    home.write("litellm.yaml", json!({"model_list": models, "router_settings": {"num_retries": 0}}).to_string());
    let mut command = home.program("litellm");
    command.args(["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", &address.port().to_string()]);
    // So that it fetches nothing.
    let own_copies =
        ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS"];
    command.envs(own_copies.map(|name| (format!("LITELLM_LOCAL_{name}"), "True")));
    let _server = Program::start(&mut command, address, "/health/liveliness");
    home.write("lighthouse.txt", "");

    for (api, model) in
        [("openai-chat", "gpt"), ("openai-chat", "claude"), ("anthropic", "gpt"), ("openai-responses", "claude")]
    {
        println!("{api} to {model}");
        home.write_config(&format!(
            "model = 'plain'\n[models.plain]\nid = 'proxy:{model}'\n[providers.proxy]\napi = '{api}'\n\
             api_key_env = 'LITELLM_MASTER_KEY'\nbase_url = 'http://{address}/v1'"
        ));
        assert_eq!(home.sent("a\n/push\nside\n/pop\nb"), ["a", "re: a", "b"]);
        assert_has(&home.script("/toolset load read\ncall list_files {}").ok(), "done");
        assert_has(&home.server.last().results()[0], "lighthouse.txt");
        let ran = home.script(&(format!("{}\n", "word ".repeat(2000)).repeat(3) + "too much"));
        assert_has(&ran.err, "compacting");
        assert_eq!(ran.ok().lines().last(), Some("re: too much"));
        cancels(&home, "plain", "hold", "next", "re: next");
    }
}

#[cfg(feature = "local")]
#[test]
#[ignore = "needs DIGRESS_TEST_GGUF"]
fn the_first_run_goes_from_the_question_to_the_answer() {
    let mut home = Home::with(Server::lenient(|request| {
        assert!(request.path.ends_with("/SmolLM2-1.7B-Instruct-GGUF/resolve/main/smollm2-1.7b-instruct-q4_k_m.gguf"));
        let steps =
            std::fs::read(model_file()).unwrap().chunks(1 << 24).map(|piece| Step::Send(piece.into())).collect();
        Response { steps, ..Response::stream([]) }
    }));
    home.write_config("");
    home.variables.push(("HF_ENDPOINT", home.server.url.clone()));
    let pty = home.repl(&[]);
    pty.enter("What is the capital of France?")
        .shows("Answer y or n")
        .enter("y")
        .shows("Paris")
        .shows("local:smollm2-1.7b");
    drop(pty);
    home.repl(&[]).enter("What is the capital of Italy?").shows("Rome");
    assert_eq!(home.server.requests().len(), 1);
}

/// It sends about 50,000 tokens in all, most of them cached.
#[test]
#[ignore = "costs money, and needs DIGRESS_TEST_HOSTED"]
fn hosted() {
    let model = std::env::var("DIGRESS_TEST_HOSTED").expect("DIGRESS_TEST_HOSTED names no model");
    let mut home = Home::new();
    let prefix = model.split(':').next().unwrap().to_uppercase();
    let own_variables = std::env::vars().filter(|(name, _)| name.starts_with(&prefix));
    home.variables = own_variables.map(|(name, value)| (&*name.leak(), value)).collect();
    home.write_config(&format!("model = 'plain'\n[models.plain]\nid = '{model}'\n[limits]\nturn_dollars = 1"));
    home.write("notes.txt", String::from_iter((0..600).map(|number| format!("Note {number} says nothing.\n"))));
    home.write("lighthouse.txt", "");

    let lines = [
        "/system Answer briefly.",
        "/attach notes.txt",
        "What is the capital of France?",
        "/push Name a colour.",
        "/pop",
        "And of Italy?",
        "/system Answer in capital letters only.",
        "/think low",
        "/toolset load read",
        "Call list_files, and name the files.",
    ];
    let ran = home.script(&lines.join("\n"));
    assert_lacks(&ran.err, ". Asking ");
    let out = ran.ok();
    ["Paris", "Rome", "LIGHTHOUSE"].iter().for_each(|wanted| assert_has(&out, wanted));
    assert_lacks(&home.cli(&["debug", "prompt", "--show-sensitive"]).ok(), "colour");
    let spent = &home.cli(&["usage", "--json"]).json()[0];
    assert!(spent["cached"].as_u64() > Some(0), "nothing was read from the cache: {spent}");

    cancels(&home, "plain", "Write a very long story about the sea.", "What is the capital of France?", "Paris");
}
