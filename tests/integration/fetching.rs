//! The tool `fetch`, against servers on loopback.

use serde_json::json;

use crate::support::*;
use crate::tools::{call, result};

fn page(media_type: &str, body: impl Into<Vec<u8>>) -> Response {
    Response { status: 200, headers: vec![("content-type", media_type.into())], steps: vec![Step::Send(body.into())] }
}

fn site() -> Server {
    Server::lenient(|request| match request.path.as_str() {
        "/page" => page(
            "text/html; charset=iso-8859-1",
            b"<script>x()</script><h1>Caf\xe9</h1><p><a href=#x>Open</a> <a href=/hours>now</a>.".to_vec(),
        ),
        "/long" => page("text/plain", format!("{}the end", "word ".repeat(10_000))),
        "/endless" => Response { steps: vec![Step::Forever(vec![b'x'; 65_536])], ..page("text/plain", "") },
        "/binary" => page("image/png", vec![0, 1, 2]),
        "/loop" => Response { status: 302, ..page("text/plain", "-").header("location", "/loop") },
        path => match path.strip_prefix("/to/") {
            Some(target) => Response { status: 302, ..page("text/plain", "-").header("location", target) },
            None => Response { status: 404, ..page("text/html", "<p>No such page") },
        },
    })
}

#[test]
fn a_page_comes_as_text_within_its_limits() {
    let home = Home::configured("toolsets = ['web']");
    let site = site();
    let fetch = |path: &str| result(&home, "web", "fetch", json!({"url": format!("{}{path}", site.url)}));
    assert_eq!(fetch("/to//page"), "# Café\n\nOpen now </hours>.");
    let cases = [
        ("/long", "[page 1 of 2"),
        ("/endless", "over the limit of 5 MiB"),
        ("/binary", "image/png is no text"),
        ("/loop", "redirects more than 10 times"),
        ("/gone", "404 Not Found\nNo such page"),
        ("/to/file:///etc/passwd", "no web address"),
    ];
    for (path, expected) in cases {
        assert_has(&fetch(path), expected);
    }
    assert_has(&result(&home, "web", "fetch", json!({"url": format!("{}/long", site.url), "page": 2})), "the end");
    assert_has(&result(&home, "web", "fetch", json!({"url": "file:///etc/passwd"})), "invalid_arguments");
}

#[test]
fn each_host_is_asked_for_also_after_a_redirect_and_in_auto_mode() {
    let home = Home::configured("toolsets = ['web']\npermissions.mode = 'auto'");
    let (first, second) = (site(), site());
    let fetch = |path: &str| call("fetch", json!({"url": format!("{}{path}", first.url)}));
    let redirected = fetch(&format!("/to/{}/page", second.url));
    home.script(&fetch("/page")).ok();
    assert!(first.requests().is_empty());
    home.run(&["--allow", &format!("fetch({})", first.url.trim_start_matches("http://"))], &redirected).ok();
    assert!(first.requests().len() == 1 && home.server.last().results()[0].starts_with("denied"));

    let mut rpc = home.rpc(&[]);
    assert_eq!(rpc.send_answering(&fetch("/to//page"), json!({"answer": "session"})).len(), 1);
    assert!(rpc.send_answering(&fetch("/long"), json!({"answer": "deny"})).is_empty());
    let questions = rpc.send_answering(&redirected, json!({"answer": "deny"}));
    assert!(questions[0]["exhibit"] == format!("{}/page", second.url) && second.requests().is_empty());
    rpc.send_answering(&redirected, json!({"answer": "once"}));
    assert_has(&home.server.last().results().pop().unwrap(), "Café");
}
