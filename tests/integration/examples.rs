//! Everything in examples/ runs.

use std::path::Path;

use crate::support::*;

fn example(name: &str) -> String {
    std::fs::read_to_string(source("examples").join(name)).unwrap()
}

#[test]
fn the_scripts() {
    let home = Home::new();
    assert_has(&home.script(&example("digression.txt")).ok(), "3  user       Which drink goes with it?");
    assert_has(&home.script(&example("juggling.txt")).ok(), "Pulled the last exchange of critic.");
    home.script(&example("handoff.txt")).ok();
    assert_has(&home.read("handoff.html"), "Notes so far:");
}

const PLANETS: &str = "re: Name a planet.\n";

#[test]
#[ignore = "needs python3"]
fn the_rpc_client() {
    let home = Home::new();
    let out = finish(home.program("python3").arg(source("examples/rpc_client.py")).arg(BINARY), "").ok();
    assert!(out.starts_with(PLANETS) && out.ends_with("2 messages are left.\n"), "{out}");
}

/// A plain `cargo test` builds the examples.
#[test]
fn the_library_client() {
    let home = Home::new();
    let out = finish(&mut home.program(Path::new(BINARY).with_file_name("examples").join("embed")), "").ok();
    assert!(out.starts_with(PLANETS) && out.ends_with("2 messages are left.\n"), "{out}");
}
