//! Which of a file's conversations the user means.

use anyhow::{Result, bail};

use super::format::Format;
use super::{Builder, Transcripts};
use crate::format::query::Query;
use crate::format::words;
use crate::session::Message;

/// With the advice, they fit a screen.
const MOST_LISTED: usize = 15;

struct Candidate {
    index: usize,
    title: String,
    updated: Option<u64>,
}

pub fn index_of(wanted: Option<&str>, transcripts: &Transcripts) -> Result<usize> {
    let count = transcripts.count();
    let number = wanted.and_then(|wanted| wanted.parse::<usize>().ok());
    if let Some(number) = number.filter(|number| (1..=count).contains(number)) {
        return Ok(number - 1);
    }
    // The examples of a data set have no titles to choose by.
    if wanted.is_none() && (count == 1 || transcripts.format == Format::Collection) {
        return Ok(0);
    }
    let wanted = wanted.unwrap_or_default();
    let query = Query::new(wanted);
    let mut found: Vec<Candidate> = (0..count).map(|index| candidate(index, transcripts)).collect();
    found.retain(|candidate| query.matches_text(&candidate.title));
    if !wanted.is_empty() && found.iter().any(|candidate| candidate.title.eq_ignore_ascii_case(wanted)) {
        found.retain(|candidate| candidate.title.eq_ignore_ascii_case(wanted));
    }
    match &found[..] {
        [] if number.is_some() => bail!("there is no conversation {wanted}: the file holds {count}"),
        [] => bail!("no conversation in it has `{wanted}` in its title"),
        [only] => Ok(only.index),
        _ => bail!(list(found, wanted)),
    }
}

fn candidate(index: usize, transcripts: &Transcripts) -> Candidate {
    let Ok(file) = transcripts.load(index, Builder::default()) else {
        return Candidate { index, title: "(damaged)".into(), updated: None };
    };
    let title = file.title.or_else(|| file.snapshot.messages().find_map(Message::as_title));
    Candidate { index, title: title.unwrap_or_default(), updated: file.updated }
}

fn list(mut found: Vec<Candidate>, wanted: &str) -> String {
    found.sort_by_key(|candidate| std::cmp::Reverse(candidate.updated));
    let row = |candidate: &Candidate| {
        let age = candidate.updated.map(words::age).unwrap_or_default();
        [format!("  {}", candidate.index + 1), age, candidate.title.clone()]
    };
    let which = if wanted.is_empty() { String::new() } else { format!(" with `{wanted}` in the title") };
    let newest = if found.len() > MOST_LISTED { format!("; the newest {MOST_LISTED}") } else { String::new() };
    format!(
        "it holds {} conversations{which}{newest}:\n{}\nAdd conversation=N or conversation=\"WORDS\" to load one, \
         or conversation=all to put all in the library",
        found.len(),
        words::columns(found.iter().take(MOST_LISTED).map(row)).trim_end()
    )
}
