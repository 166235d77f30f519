//! `cargo bench -- [peer] [bill] [scale] [daily] [library] [import] [tools] [checkpoints] [juggle] [desks] [responsive] [latency] [local]`. docs/performance.md explains each part.

mod bill;
mod checkpoints;
mod daily;
mod desks;
mod import;
mod juggle;
mod latency;
mod library;
mod local;
mod material;
mod peer;
mod probe;
mod responsive;
mod scale;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/integration/support/mod.rs"]
mod support;
mod tools;

fn main() {
    let parts: [(&str, fn()); 13] = [
        ("peer", peer::run),
        ("bill", bill::run),
        ("scale", scale::run),
        ("daily", daily::run),
        ("library", library::run),
        ("import", import::run),
        ("tools", tools::run),
        ("checkpoints", checkpoints::run),
        ("juggle", juggle::run),
        ("desks", desks::run),
        ("responsive", responsive::run),
        ("latency", latency::run),
        ("local", local::run),
    ];
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            run();
        }
    }
}
