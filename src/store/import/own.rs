//! Our own saves and journals. Only their frames are taken: no queue, file writes or folder.

use anyhow::{Context, Result, anyhow};

use super::{Builder, Lines};
use crate::session::{Header, Session, Snapshot};
use crate::store::journal;

pub fn read(lines: &Lines, salvage: bool, builder: &mut Builder) -> Result<Snapshot> {
    let mut records = lines.0.iter().peekable();
    let header =
        records.next_if(|(_, line)| !salvage || journal::parse::<crate::session::Record>(line.as_bytes()).is_err());
    let header =
        header.map(|(number, line)| journal::parse_header(line.as_bytes()).with_context(|| format!("line {number}")));
    let mut session = Session::new(header.transpose()?.unwrap_or_else(Header::default));
    let most_lost = lines.0.iter().map(|(_, line)| line.len()).sum();
    for (number, line) in records {
        match journal::parse(line.as_bytes()) {
            Ok(record) if salvage => session.salvage(record, most_lost),
            Err(_) if salvage => builder.skip("broken line"),
            record => record
                .and_then(|record| session.replay(record))
                .map_err(|error| anyhow!("line {number}: {error}. Add salvage=yes to load the rest"))?,
        }
    }
    Ok(session.snapshot(true))
}
