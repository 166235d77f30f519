//! Text and sessions to measure on.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::support::{Home, source};

/// Ends a reply. No text here holds it, even as part of a word.
pub const LAST_WORD: &str = "Endofreply";
const VOCABULARY: f64 = 30_000.0;
/// One gap in this many is of each of the `RARE_GAPS`.
const RARE_GAP_ODDS: usize = 60;
/// They make JSON escape and decode, as real text does.
const RARE_GAPS: [&str; 4] = [".\n\n", ", \"so\" ", ". ", " é "];
const LANGUAGES: [&str; 7] = ["rs", "py", "sh", "toml", "json", "css", "md"];
/// About as many as a model puts in one fence.
const LINES_IN_FENCE: usize = 25;

/// About `bytes` of made-up words, the common ones far commoner, with some quotes and line breaks.
pub fn prose(bytes: usize, random: &mut fastrand::Rng) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let word_number = VOCABULARY.powf(random.f64()) as u64;
        let mut letters = fastrand::Rng::with_seed(word_number);
        for _ in 0..letters.usize(2..9) {
            text.push(letters.lowercase());
        }
        text.push_str(RARE_GAPS.get(random.usize(..RARE_GAP_ODDS)).unwrap_or(&" "));
    }
    text.trim().into()
}

fn files_under(folder: &str) -> impl Iterator<Item = PathBuf> {
    let entries = ignore::WalkBuilder::new(source(folder)).sort_by_file_name(Ord::cmp).build().flatten();
    entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file())
}

/// 100 kB of Markdown, half of it this project's own source.
pub fn markdown() -> String {
    let rust_files = files_under("src").filter(|path| path.extension().is_some_and(|ending| ending == "rs"));
    let code: String = rust_files.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let lines: Vec<_> = code.lines().filter(|line| !line.contains("```")).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = String::new();
    for block in lines.chunks(LINES_IN_FENCE).map(|block| block.join("\n")) {
        if text.len() >= 100_000 {
            break;
        }
        let first = prose(block.len() / 2, &mut random);
        let second = prose(block.len() / 2, &mut random);
        text += &format!("## A heading\n\n{first}\n\n- **Note** `this`: {second}\n\n```rust\n{block}\n```\n\n");
    }
    text
}

/// About `bytes` of this project's files, each in a fence. All of it is ASCII.
pub fn code(bytes: usize) -> String {
    let mut text = String::new();
    let mut indent = String::new();
    loop {
        for path in files_under("") {
            let ending = path.extension().unwrap_or_default().to_string_lossy();
            // The benchmarks' own source holds the words that they wait for.
            if !LANGUAGES.contains(&&*ending) || path.starts_with(source("benches")) {
                continue;
            }
            text += &format!("```{ending}\n");
            for line in std::fs::read_to_string(&path).unwrap().lines() {
                if line.is_ascii() && !line.contains("```") {
                    text += &format!("{indent}{line}\n");
                }
            }
            text += "```\n\n";
            if text.len() >= bytes {
                return text;
            }
        }
        // So that a file that comes again repeats no line.
        indent.push(' ');
    }
}

pub fn messages(count: usize, bytes: usize, seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| prose(bytes, &mut random)).collect()
}

/// A chat in which the user and the model take turns.
pub fn store(home: &Home, id: &str, texts: &[String]) {
    let roles = ["user", "assistant"].into_iter().cycle();
    store_messages(home, id, roles.zip(texts).map(|(role, text)| json!({"role": role, "parts": [{"text": text}]})));
}

/// Writes a journal as that many turns would have, in format 1, which every version opens.
pub fn store_messages(home: &Home, id: &str, messages: impl Iterator<Item = Value>) {
    std::fs::create_dir_all(home.data("sessions")).unwrap();
    let mut file = BufWriter::new(std::fs::File::create(home.data(&format!("sessions/{id}.jsonl"))).unwrap());
    let mut append = |line: Value| writeln!(file, "{line}").unwrap();
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let project = home.outside("project");
    append(json!({"digress": 1, "id": id, "name": id, "project": project, "created": now, "model": {"id": "chat:a"}}));
    append(json!({"at": now, "changes": [{"setup": {"api": "openai-chat", "model": "chat:a"}}]}));
    for (node, message) in (1u32..).zip(messages) {
        let parent = (node > 1).then(|| node - 1);
        if message["role"] == "user" {
            let text = message["parts"][0]["text"].as_str().unwrap();
            let say = json!({"id": node, "parent": parent, "frame": 0, "attach": true, "message": message});
            append(
                json!({"at": now, "do": format!("the turn “{text:.40}”"), "changes": [{"say": say}, {"head": node}]}),
            );
            append(json!({"at": now, "changes": [{"request": {"head": node, "digest": "0".repeat(32)}}]}));
        } else {
            let spend = json!({"model": "chat:a", "usage": {"input": 0, "cached": 0, "output": 0}, "cost": null});
            append(json!({"at": now, "changes": [{"spend": spend}]}));
            let say = json!({"id": node, "parent": parent, "frame": 0, "message": message});
            append(json!({"at": now, "changes": [{"say": say}, {"head": node}]}));
        }
    }
    file.flush().unwrap();
}
