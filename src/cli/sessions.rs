//! `digress session …`

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use super::arguments::{Listing, Sessions};
use super::print;
use crate::command::{ExportFormat, ExportOptions};
use crate::engine::export::{self, Export};
use crate::os::paths::Paths;
use crate::protocol::StoredSession;
use crate::render::{self, inert, listing};
use crate::store::{Library, Purpose, journal};

pub fn run(command: Sessions, paths: &Paths, may_write: bool) -> Result<()> {
    let library = Library::new(paths, may_write);
    match command {
        Sessions::List(wanted) if wanted.all => list(library.sessions(true)?, &wanted, paths),
        Sessions::List(wanted) => {
            let (here, mut before) = library.sessions_now_and_before()?;
            list(here, &wanted, paths)?;
            before.retain(|session| !session.is_child);
            if !before.is_empty() {
                writeln!(io::stderr(), "{}", inert(&listing::of_former_folders(&before)))?;
            }
            Ok(())
        }
        Sessions::Search { text, listing: wanted } => {
            list(library.search(&text.join(" "), wanted.all, &|_, _| {})?, &wanted, paths)
        }
        Sessions::Export { session, path, format, digressions, force } => {
            let session = journal::read(&paths.journal(&library.find(&session, Purpose::Read)?))?;
            if path.as_deref() == Some("-") {
                return print(export::content(&session, format.unwrap_or(ExportFormat::Md), digressions)?.trim_end());
            }
            let export = Export::of(&session, &ExportOptions { path, format, digressions, force }, paths)?;
            print(&format!("Exported to {}.", export.write()?))
        }
        Sessions::Delete { session, yes } => {
            let id = library.find(&session, Purpose::Delete)?;
            if !yes && !confirm(&format!("Erase {session} ({id}) for good?"))? {
                return print("Nothing was deleted.");
            }
            crate::project::delete_session(&library, paths, &id)?;
            print(&format!("Deleted {id}."))
        }
    }
}

fn list(mut sessions: Vec<StoredSession>, wanted: &Listing, paths: &Paths) -> Result<()> {
    sessions.retain(|session| wanted.no_roots || !session.is_child);
    let text = if wanted.json {
        render::json(&listing::as_json(&sessions, paths))
    } else {
        listing::sessions(&sessions, wanted.all)
    };
    print(&text)
}

fn confirm(question: &str) -> Result<bool> {
    ensure!(io::stdin().is_terminal(), "deleting needs a confirmation, and there is no terminal to ask in; add --yes");
    write!(io::stderr(), "{} [y/N] ", inert(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
