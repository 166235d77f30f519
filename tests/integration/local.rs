//! The in-process model and its download.

use std::path::Path;

use crate::support::*;

#[test]
fn a_broken_download_goes_on_where_it_stopped() {
    let mut home = Home::with(Server::lenient(|request| match request.number {
        0 => {
            Response { steps: vec![Step::Send(b"0123456789".into()), Step::Hold, Step::Reset], ..Response::stream([]) }
        }
        1 => Response { status: 206, ..Response::stream(["9rest".into()]) },
        _ => Response::error(404, "no"),
    }));
    home.variables.push(("HF_ENDPOINT", home.server.url.clone()));
    std::thread::scope(|scope| {
        scope.spawn(|| home.run(&["-m", "local"], "hi").fails("broke off"));
        eventually("the download's start", || home.stored().contains("0123456789"));
        home.server.release();
    });
    home.resume("/retry").fails("refused");
    assert_eq!(home.server.requests()[1].headers["range"], "bytes=9-");
    assert_has(&home.stored(), "0123456789rest");
    assert!(home.server.requests().iter().all(|request| request.path.contains("135M")));
}

#[test]
fn the_large_download_is_asked_for_no_means_no_and_a_hubs_refusal_falls_back() {
    let mut home = Home::with(Server::lenient(|_| Response::error(403, "no")));
    home.variables.push(("HF_ENDPOINT", home.server.url.clone()));
    let pty = home.repl(&["-m", "local"]);
    pty.enter("hi").shows("1.1 GB").shows("Answer y or n");
    pty.enter("n").shows("nothing was downloaded").loses("Answer y or n").enter("/retry").shows("Answer y or n");
    assert!(home.server.requests().is_empty());
    pty.enter("y").shows("135M-Instruct");
    assert_has(&pty.text().replace('\n', " "), "Using the 135M model instead");
    assert!(home.server.requests()[0].path.contains("1.7B") && home.server.last().path.contains("135M"));
}

#[test]
#[ignore = "downloads the 135M model"]
fn the_real_model_chats_keeps_its_cache_and_outlasts_its_window() {
    let mut home = Home::new();
    home.write_config("[models.'local:smollm2-135m']\ncontext = 1024\nmax_output = 24\ntemperature = 0");
    let models = Path::new(env!("CARGO_TARGET_TMPDIR")).join("models");
    std::fs::create_dir_all(&models).and_then(|()| std::os::unix::fs::symlink(models, home.data("models"))).unwrap();
    let for_download = ["SSL_CERT_FILE", "SSL_CERT_DIR", "HF_ENDPOINT", "HTTPS_PROXY", "https_proxy"];
    home.variables.extend(for_download.into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?))));

    let ran = home.script("What is the capital of France?\n/push\nName a colour.\n/pop\nAnd of Italy?\n/session usage");
    assert_has(&ran.err, "small model");
    let out = ran.ok();
    ["Paris", "Rome", " cached)"].iter().for_each(|wanted| assert_has(&out, wanted));

    let mut rpc = home.rpc(&["-m", "local:smollm2-135m"]);
    rpc.ask("send", serde_json::json!({"text": "Tell a long story."}));
    let side = rpc.ask("push", serde_json::json!({"text": "What is the capital of Spain?"}));
    assert_eq!(rpc.event("progress", "waiting its turn")["depth"], 2);
    assert_has(&text(&rpc.response(side)["result"]["text"]), "Madrid");
    drop(rpc);
    home.script("Hello.").ok();

    let notes: String = (0..8)
        .map(|day| {
            format!("Day {day}: {}Say noted.\n", "The boats left the harbour early and came back full. ".repeat(20))
        })
        .collect();
    let ran = home.resume(&format!("{notes}/history"));
    assert_has(&ran.err, "compacting");
    assert!(ran.ok().lines().last().unwrap().contains("assistant"));
}

#[test]
fn the_model_loads_before_the_first_message_and_a_failure_waits_for_that() {
    let mut home = Home::new();
    home.write("m.gguf", "no model");
    home.variables.push(("DIGRESS_LOG", home.file("log").display().to_string()));
    let loads =
        || std::fs::read_to_string(home.file("log")).unwrap_or_default().matches("loading the in-process").count();
    let pty = home.repl(&["-m", "local:m.gguf"]);
    eventually("the load at the start", || loads() == 1);
    pty.enter("/model chat:a").shows("now chat:a").enter("/model local:m.gguf");
    eventually("the load after /model", || loads() == 2);
    assert_lacks(&pty.text(), "GGUF");
    pty.enter("hi").shows("GGUF");
}
