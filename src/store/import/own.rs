//! Our own saves and journals. Only their frames and digressions are taken: no queue, file writes or folder.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow};

use super::{Builder, Lines, SALVAGE_ADVICE};
use crate::format::json_line;
use crate::session::{Change, Extent, Header, Record, Session, Snapshot, mend_surrogates};
use crate::store::line::{LineCodec, NewerFormat, parse_header};

pub fn read(lines: &Lines, salvage: bool, builder: &mut Builder) -> Result<Snapshot> {
    let mut records = lines.0.iter().peekable();
    let header = records.next_if(|(_, line)| !salvage || json_line::parse::<Record>(line.as_bytes()).is_err());
    let header = header.map(|(number, line)| parse_header(line.as_bytes()).with_context(|| format!("line {number}")));
    let mut session = Session::new(header.transpose()?.unwrap_or_else(Header::default));
    let most_lost = lines.0.iter().map(|(_, line)| line.len()).sum();
    let mut damaged = 0;
    let mut codec = LineCodec::default();
    codec.lost_bodies = salvage.then_some(0);
    for (number, line) in records {
        match codec.read(mend_surrogates(line).as_bytes()) {
            Err(error) if error.is::<NewerFormat>() => return Err(error.context(format!("line {number}"))),
            Ok(record) if salvage => {
                let written = record.changes.iter().filter(|change| is_message(change)).count();
                let known = session.tree.nodes().len();
                session.salvage(record, most_lost);
                damaged += written.saturating_sub(count_messages_from(known, &session));
            }
            Err(_) if salvage => builder.skip("broken line"),
            record => record
                .and_then(|record| session.replay(record))
                .map_err(|error| anyhow!("line {number}: {error}. {SALVAGE_ADVICE}"))?,
        }
    }
    builder.skip_many("damaged message", damaged);
    builder.skip_many("damaged attachment", codec.lost_bodies.unwrap_or(0));
    let snapshot = session.snapshot(Extent { whole_stack: true, ..session.extent() });
    let taken = count_in_frames(&session) + snapshot.messages_of_digressions().count();
    builder.skip_many("message on another branch", count_messages_from(0, &session).saturating_sub(taken));
    Ok(snapshot)
}

fn is_message(change: &Change) -> bool {
    matches!(change, Change::Say { message, .. } if !message.parts.is_empty())
}

/// Neither a link to an earlier message nor the stand-in for a lost one counts.
fn count_messages_from(first_index: usize, session: &Session) -> usize {
    let nodes = &session.tree.nodes()[first_index..];
    nodes.iter().filter(|node| node.origin == node.id && !node.message.parts.is_empty()).count()
}

fn count_in_frames(session: &Session) -> usize {
    let mut visited = HashSet::new();
    let mut origins = HashSet::new();
    for frame in session.frames() {
        let unvisited = session.tree.ancestry(frame.head).take_while(|node| visited.insert(node.id));
        let waiting = frame.waiting.iter().flat_map(|waiting| &waiting.messages).map(|id| session.tree.node(*id));
        origins.extend(unvisited.chain(waiting).filter(|node| !node.message.parts.is_empty()).map(|node| node.origin));
    }
    origins.len()
}
