//! Finds the active branch of a Claude Code transcript.

use anyhow::Result;

use super::record::{ClaudeRecord, RecordKind};
use crate::store::import::Builder;
use crate::store::import::branch::{Parent, RecordIds, RecordLink, path_to};

/// The indices of its records, from the first.
pub fn active(records: &[ClaudeRecord], builder: &mut Builder) -> Result<Vec<usize>> {
    let is_chained = records.iter().any(|record| !record.value["parentUuid"].is_null());
    let Some(leaf) = records.iter().rposition(ClaudeRecord::is_conversation).filter(|_| is_chained) else {
        return Ok((0..records.len()).collect());
    };
    let mut ids = RecordIds::default();
    for (index, record) in records.iter().enumerate() {
        ids.add(&record.value["uuid"], index);
    }
    let link = |(index, record): (usize, &ClaudeRecord)| RecordLink {
        line: record.line,
        parent: parent(index, records, &ids),
        is_message: record.is_message(),
    };
    let links: Vec<_> = records.iter().enumerate().map(link).collect();
    let mut path = path_to(leaf, &links, builder)?;
    restore_preserved_segment(&mut path, records, &links, builder)?;
    Ok(path)
}

/// A compaction may keep a run of older lines after its summary.
fn restore_preserved_segment(
    path: &mut Vec<usize>,
    records: &[ClaudeRecord],
    links: &[RecordLink],
    builder: &mut Builder,
) -> Result<()> {
    let segment = &records[path[0]].value["compactMetadata"]["preservedSegment"];
    let place = |key: &str| records.iter().position(|record| record.value.get("uuid") == Some(&segment[key]));
    if segment.is_object()
        && let Some(head) = place("headUuid")
        && let Some(tail) = place("tailUuid")
        && let Some(anchor) = place("anchorUuid")
        && let Some(after) = path.iter().position(|&index| index == anchor)
        && !path.contains(&tail)
    {
        let kept = path_to(tail, links, builder)?.into_iter().skip_while(|&index| index != head);
        path.splice(after + 1..after + 1, kept);
    }
    Ok(())
}

fn parent(index: usize, records: &[ClaudeRecord], ids: &RecordIds) -> Parent {
    let record = &records[index];
    let starts_anew = record.value["subtype"] == "compact_boundary" || record.value["isCompactSummary"] == true;
    // Editing the first prompt leaves a second root. Any other line without a parent has lost it.
    let may_be_first = record.is_message() && !matches!(record.kind, RecordKind::Reply | RecordKind::Results);
    match ids.parent(record.value.get("parentUuid"), index) {
        Parent::Missing | Parent::Unnamed if starts_anew => Parent::Root,
        Parent::Root if !starts_anew && !may_be_first => Parent::Unnamed,
        // A hook's progress line hangs beside the turn, yet the next message may name it as its parent.
        Parent::At(progress)
            if progress < index && record.is_message() && records[progress].value["type"] == "progress" =>
        {
            let rest_of_turn = (progress..index).take_while(|later| !records[*later].is_prompt());
            Parent::At(rest_of_turn.filter(|later| records[*later].is_conversation()).last().unwrap_or(progress))
        }
        other => other,
    }
}
