//! Getting messages out again: `/show` and `/copy`.

use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, bail, ensure};

use super::run::Run;
use crate::command::{Copied, CopyOptions};
use crate::format::words;
use crate::protocol::{Error, EventKind, Output};
use crate::render::code_blocks;
use crate::session::{Node, Session, one_line};

/// How much of its first line names a code block.
const LONGEST_START: usize = 30;

/// `N`, `N-M` or `all`. Either end may be an id from the tree.
fn nodes_of<'a>(session: &'a Session, span: &str) -> Result<Vec<&'a Node>> {
    if span.eq_ignore_ascii_case("all") {
        return Ok(session.path());
    }
    let Some((first, last)) = span.split_once('-').filter(|(first, _)| !first.is_empty()) else {
        return Ok(vec![session.find(span)?]);
    };
    let first = session.find(first)?;
    let last = if last.is_empty() { session.head() } else { Some(session.find(last)?.id) };
    let mut nodes: Vec<&Node> = session.tree.ancestry(last).take_while(|node| node.id >= first.id).collect();
    ensure!(
        nodes.last().is_some_and(|node| node.id == first.id),
        Error::invalid(format!("{span} is no span: its first message must come before its last, on one branch"))
    );
    nodes.reverse();
    Ok(nodes)
}

pub fn show(run: &Run, span: Option<String>) -> Result<()> {
    let is_by_id = span.as_ref().is_some_and(|span| span.contains(['m', 'M']));
    let label = |node: &Node| if is_by_id { format!("m{}", node.id) } else { node.length.to_string() };
    let messages = run.read(|session| {
        let nodes = match &span {
            Some(span) => nodes_of(session, span)?,
            None => session.tree.tail(session.head(), 1),
        };
        anyhow::Ok(nodes.into_iter().map(|node| (label(node), node.message.clone())).collect())
    })?;
    run.print(Output::Messages { messages, has_whole_results: span.is_some() });
    Ok(())
}

pub fn copy(run: &Run, options: CopyOptions) -> Result<()> {
    let message = run.read(|session| {
        let last_reply = || session.tree.ancestry(session.head()).find(|node| node.message.is_answer());
        let node = match &options.what {
            Copied::Message(Some(reference)) => session.find(reference)?,
            _ => last_reply().ok_or(Error::invalid("there is no reply to copy yet"))?,
        };
        anyhow::Ok(node.message.clone())
    })?;
    let text = match options.what {
        Copied::Message(_) => message.editable(),
        Copied::Code(number) => code_block(&message.text(), number)?,
    };
    match options.to {
        Some(typed) => write_new_file(run, &typed, text)?,
        // Pasted into a shell, a last line feed would run the code.
        None => run.tell(EventKind::Clipboard(text.trim_end_matches('\n').into())),
    }
    if let Some(reason) = message.reply.as_ref().and_then(|reply| reply.stop.incomplete_reason()) {
        run.notify(format!("That reply was {reason}, so the copy may not be whole."));
    }
    Ok(())
}

fn write_new_file(run: &Run, typed: &str, mut text: String) -> Result<()> {
    if !text.ends_with('\n') {
        text.push('\n');
    }
    let path = run.session().project.paths.resolve(typed);
    let mut file = match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(Error::invalid(format!("{typed} exists, and stays as it is")).with_hint("Name a new file"))
        }
        created => created.with_context(|| format!("cannot write {typed}"))?,
    };
    if let Err(error) = file.write_all(text.as_bytes()) {
        std::fs::remove_file(&path).ok();
        return Err(error).with_context(|| format!("cannot write {typed}"));
    }
    run.print(format!("Wrote {} to {typed}.", words::count(text.lines().count(), "line")));
    Ok(())
}

fn code_block(reply: &str, number: Option<usize>) -> Result<String> {
    let mut blocks = code_blocks(reply);
    let number = number.unwrap_or(usize::from(blocks.len() == 1));
    if (1..=blocks.len()).contains(&number) {
        return Ok(blocks.swap_remove(number - 1).text);
    }
    ensure!(!blocks.is_empty(), Error::invalid("the last reply has no code block"));
    let count = words::count(blocks.len(), "code block");
    let rows = (1..)
        .zip(blocks)
        .map(|(number, block)| [format!("{number}"), block.language, one_line(&block.text, LONGEST_START)]);
    bail!(Error::invalid(format!("the last reply has {count}; /copy code N chooses one:\n{}", words::columns(rows))))
}
