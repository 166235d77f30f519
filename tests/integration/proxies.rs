//! Proxies carry what leaves this machine, and nothing else.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::support::*;

/// No resolver knows it, so only a proxy can serve it.
const FAR_PROVIDER: &str = "[providers.far]\nbase_url = 'http://models.invalid/v1'";

#[test]
fn an_http_proxy_serves_other_hosts_and_not_loopback() {
    let proxy = Server::lenient(parrot);
    let mut home = Home::configured(FAR_PROVIDER);
    home.variables.push(("HTTP_PROXY", proxy.url.clone()));
    home.run(&[], "near\n/model far:m\nfar").ok();
    assert_eq!((home.server.requests().len(), proxy.requests().len()), (1, 1));
    assert_eq!(proxy.last().path, "http://models.invalid/v1/chat/completions");
}

/// Joins one SOCKS5 client to `server`, and returns the host that it asked for.
fn serve_socks(listener: &TcpListener, server: &str) -> io::Result<String> {
    let (mut client, _) = listener.accept()?;
    let read = |mut client: &TcpStream, count: u8| {
        let mut bytes = vec![0; count.into()];
        client.read_exact(&mut bytes).map(|()| bytes)
    };
    let method_count = read(&client, 2)?[1];
    read(&client, method_count)?;
    client.write_all(&[5, 0])?;
    let name_length = read(&client, 5)?[4];
    let host = read(&client, name_length)?;
    read(&client, 2)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    let server = TcpStream::connect(server)?;
    for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
        std::thread::spawn(move || io::copy(&mut from, &mut to));
    }
    Ok(String::from_utf8(host).unwrap())
}

#[test]
fn a_socks_proxy_is_used_and_resolves_the_name() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut home = Home::configured(FAR_PROVIDER);
    home.variables.push(("ALL_PROXY", format!("socks5h://{}", listener.local_addr().unwrap())));
    let server = home.server.url.replace("http://", "");
    let proxy = std::thread::spawn(move || serve_socks(&listener, &server));
    assert_eq!(home.cli(&["run", "-m", "far:m", "a"]).ok(), "re: a\n");
    assert_eq!(proxy.join().unwrap().unwrap(), "models.invalid");
}
