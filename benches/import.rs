//! A large ChatGPT export, taken into the library.

use serde_json::{Map, Value, json};

use crate::material;
use crate::probe::{Probe, milliseconds};
use crate::support::Home;

const CONVERSATIONS: u64 = 2000;
const MESSAGES: usize = 30;

pub fn run() {
    let home = Home::new();
    let export: Vec<String> = (0..CONVERSATIONS).map(|number| conversation(number).to_string()).collect();
    // ChatGPT escapes all that is not ASCII.
    let export = format!("[{}]", export.join(", ")).replace('🌊', "\\ud83c\\udf0a");
    home.write("conversations.json", &export);
    println!("{CONVERSATIONS} conversations, {:.0} MB\n", export.len() as f64 / 1e6);
    println!("|Command|Seconds|Peak memory, MB|\n|-|-|-|");
    let cases = [
        ("All into the library", "all", "Added 2000 conversations"),
        ("The same again", "all", "Nothing is new"),
        ("One by its number", "1500", "conversation 1500 of"),
        ("One by its title", "'Topic 1499'", "conversation 1500 of"),
    ];
    for (name, choice, wanted) in cases {
        let mut digress = Probe::piped(home.command(&[]));
        let line = format!("/session load conversations.json conversation={choice}\n");
        let time = milliseconds(|| drop(digress.send(&line).until(wanted)));
        println!("|{name}|{:.1}|{:.0}|", time / 1000.0, digress.peak_megabytes());
    }
}

/// Every tenth message has been written anew, which leaves a branch.
fn conversation(number: u64) -> Value {
    let id = |place: usize| format!("{number:08x}-0000-4000-8000-{place:012x}");
    let mut mapping = Map::new();
    for (place, text) in material::messages(MESSAGES, 1200, number).into_iter().enumerate() {
        let parent = place.checked_sub(if place % 10 == 8 { 3 } else { 1 }).map(id);
        let message = json!({
            "id": id(place),
            "author": {"role": if place % 2 == 0 { "user" } else { "assistant" }, "name": null, "metadata": {}},
            "create_time": 1.7e9 + place as f64,
            "content": {"content_type": "text", "parts": [text + " 🌊"]},
            "status": "finished_successfully",
            "end_turn": true,
            "weight": 1.0,
            "metadata": {"model_slug": "gpt-4o", "citations": [], "content_references": [], "request_id": id(place)},
            "recipient": "all",
        });
        mapping.insert(id(place), json!({"id": id(place), "message": message, "parent": parent, "children": []}));
    }
    let time = 1.7e9 + number as f64;
    json!({"title": format!("Topic {number}"), "update_time": time, "mapping": mapping, "current_node": id(MESSAGES - 1)})
}
