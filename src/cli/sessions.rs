//! `digress session …`

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use super::arguments::Sessions;
use super::print;
use crate::paths::Paths;
use crate::render::export::{self, Format};
use crate::render::listing::{self, Row};
use crate::render::{self, inert};
use crate::store::{Library, Purpose, journal};

pub fn run(command: Sessions, paths: &Paths, may_write: bool) -> Result<()> {
    let library = Library::new(paths, may_write);
    match command {
        Sessions::List(wanted) => {
            let entries = library.list(wanted.all)?;
            let shown: Vec<_> = entries.iter().filter(|entry| wanted.no_roots || !entry.is_child).collect();
            let rows = || render::json(&shown.iter().map(|entry| Row::new(entry, None, paths)).collect::<Vec<_>>());
            print(&if wanted.json { rows() } else { listing::entries(&shown, wanted.all) })
        }
        Sessions::Search { text, listing: wanted } => {
            let mut hits = library.search(&text.join(" "), wanted.all, &|_, _| {})?;
            hits.retain(|hit| wanted.no_roots || !hit.entry.is_child);
            let rows = || {
                render::json(
                    &hits.iter().map(|hit| Row::new(&hit.entry, Some(&hit.snippet), paths)).collect::<Vec<_>>(),
                )
            };
            print(&if wanted.json { rows() } else { listing::hits(&hits, wanted.all) })
        }
        Sessions::Export { session, path, format, digressions, force } => {
            let session = journal::read(&paths.journal(&library.find(&session, Purpose::Read)?))?;
            if path.as_deref() == Some("-") {
                return print(export::content(&session, format.unwrap_or(Format::Md), digressions)?.trim_end());
            }
            print(&format!(
                "Exported to {}.",
                export::write(&session, path.as_deref(), format, digressions, force, paths)?.display()
            ))
        }
        Sessions::Delete { session, yes } => {
            let id = library.find(&session, Purpose::Delete)?;
            if !yes && !confirm(&format!("Erase {session} ({id}) for good?"))? {
                return print("Nothing was deleted.");
            }
            library.delete(&id)?;
            print(&format!("Deleted {id}."))
        }
    }
}

fn confirm(question: &str) -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "deleting needs a confirmation, and there is no terminal to ask in; add --yes");
    write!(io::stderr(), "{} [y/N] ", inert(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
