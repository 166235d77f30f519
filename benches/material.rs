//! Text and sessions to measure on.

use std::io::BufWriter;
use std::sync::Arc;

use digress::session::{Change, FORMAT, Header, Message, ModelName, Record, Request, Session, Spend, Usage};
use digress::store::journal::write_line;

use crate::support::{Home, source};

/// About `bytes` of made-up words, the common ones far commoner, with some quotes and line breaks.
pub fn prose(bytes: usize, random: &mut fastrand::Rng) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let mut letters = fastrand::Rng::with_seed(30_000f64.powf(random.f64()) as u64);
        text.extend((0..letters.usize(2..9)).map(|_| letters.lowercase()));
        text.push_str([".\n\n", ", \"so\" ", ". ", " é "].get(random.usize(..60)).unwrap_or(&" "));
    }
    text.trim().into()
}

/// 100 kB of Markdown, half of it this project's own source.
pub fn markdown() -> String {
    let files = ignore::WalkBuilder::new(source("src")).sort_by_file_name(Ord::cmp).build().flatten();
    let code: String = files
        .filter(|file| file.path().extension().is_some_and(|ending| ending == "rs"))
        .map(|file| std::fs::read_to_string(file.path()).unwrap())
        .collect();
    let (lines, mut random, mut text) = (
        code.lines().filter(|line| !line.contains("```")).collect::<Vec<_>>(),
        fastrand::Rng::with_seed(1),
        String::new(),
    );
    for block in lines.chunks(25).map(|block| block.join("\n")) {
        if text.len() >= 100_000 {
            break;
        }
        let [first, second] = [(); 2].map(|()| prose(block.len() / 2, &mut random));
        text += &format!("## A heading\n\n{first}\n\n- **Note** `this`: {second}\n\n```rust\n{block}\n```\n\n");
    }
    text
}

pub fn messages(count: usize, bytes: usize, seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| prose(bytes, &mut random)).collect()
}

/// Writes a journal as that many turns would have.
pub fn store(home: &Home, id: &str, messages: &[String]) {
    std::fs::create_dir_all(home.data("sessions")).unwrap();
    let mut file = BufWriter::new(std::fs::File::create(home.data(&format!("sessions/{id}.jsonl"))).unwrap());
    let (model, project) =
        (ModelName { id: "chat:a".into(), alias: None }, home.outside("project").display().to_string());
    let header = Header {
        digress: FORMAT,
        id: id.into(),
        name: id.into(),
        project,
        created: digress::files::now(),
        model,
        ..Header::default()
    };
    write_line(&mut file, &header).unwrap();
    let mut session = Session::new(header);
    let mut append = |session: &mut Session, label, changes| {
        let record = Record { at: digress::files::now(), label, changes };
        write_line(&mut file, &record).unwrap();
        session.apply(record);
    };
    append(&mut session, None, vec![Change::Setup(Arc::default())]);
    for turn in messages.chunks_exact(2) {
        let prompt = session.prompt(&turn[0]);
        append(&mut session, Some(format!("the turn “{:.40}”", turn[0])), prompt);
        let request = Request { head: session.head(), digest: "0".repeat(32), ..Request::default() };
        append(&mut session, None, vec![Change::Request(request)]);
        append(
            &mut session,
            None,
            vec![Change::Spend(Spend { model: "chat:a".into(), usage: Some(Usage::default()), cost: None })],
        );
        let mut chain = session.tree.chain(session.head());
        chain.say(0, Message::assistant(&turn[1]));
        append(&mut session, None, chain.finish());
    }
}
