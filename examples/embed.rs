//! Uses digress as a library: `cargo run --example embed`.

use anyhow::Result;
use digress::engine::{self, Engine, Event, Kind, Opening, Options};
use digress::paths::Paths;
use digress::render::inert;

fn show(event: Event) {
    match event.kind {
        Kind::Text(text) => print!("{}", inert(&text)),
        Kind::Output(text) => println!("{}", inert(&text)),
        Kind::Ended(_) => println!(),
        _ => {}
    }
}

fn main() -> Result<()> {
    engine::runtime()?.block_on(async {
        let engine =
            Engine::start(Paths::discover()?, Options { no_save: true, ..Options::default() }, Opening::Fresh, show)?;
        for line in ["Name a planet.", "/push", "How many moons does it have?", "/pop"] {
            if let Some(ticket) = engine.execute(&engine.current(), engine.parse(line)?).await?.ticket {
                ticket.finished().await?;
            }
        }
        println!("{} messages are left.", engine.current().read(|session| session.path().len()));
        engine.shut_down().await
    })
}
