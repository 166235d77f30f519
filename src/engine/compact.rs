//! Making room in a model's context window.

use anyhow::{Result, bail, ensure};

use super::job::Job;
use super::summary::{ASSUMED_WINDOW, transcript};
use super::turn::Lane;
use crate::provider::Failure;
use crate::session::{Change, Compaction, Keep, Node, Part, Setup, estimate_tokens};
use crate::words;

pub(super) const NOTHING_TO_COMPACT: &str = "there is nothing to compact: the latest exchange always stays as it is";

fn size(nodes: &[&Node]) -> u64 {
    nodes.iter().map(|node| node.message.estimate()).sum()
}

fn earlier_size(compaction: &Compaction) -> u64 {
    estimate_tokens(compaction.earlier.iter().map(|text| text.escaped().len()).sum())
}

impl Job {
    /// Compacts if the window is nearly full, or if the provider has complained that it is.
    pub async fn make_room(&self, lane: &mut Lane, setup: &Setup, complaint: Option<&Failure>) -> Result<()> {
        let (window, overhead, id) =
            (self.engine.client.window(&lane.model), setup.overhead(), lane.model.name.id.clone());
        let next = |lane: &Lane| self.seat.read(|session| session.gauge(lane.head, &id, overhead).next);
        if complaint.is_none() && window.is_none_or(|window| next(lane) <= window / 5 * 4) {
            return Ok(());
        }
        let said = complaint.map_or(String::new(), |failure| format!(" ({failure})"));
        if let Some(window) = window.filter(|window| overhead >= *window) {
            bail!(
                "the system prompt, instructions and tools alone take about {overhead} tokens, and the context window of {id} holds {window}{said}. Shorten them, or choose a larger model"
            );
        }
        let room = window.unwrap_or(u64::MAX).min(next(lane)).saturating_sub(overhead);
        let keep = self.seat.read(|session| {
            let gain = |compaction: &Compaction| {
                size(&compaction.summarised) + earlier_size(compaction).saturating_sub(room / 4)
            };
            let is_worthwhile =
                |compaction: &Compaction| gain(compaction) > if complaint.is_some() { 0 } else { room / 10 };
            let suits = |keep, share: u64| {
                session
                    .compaction(lane.head, keep)
                    .filter(|cut| is_worthwhile(cut) && size(&cut.kept) <= share)
                    .map(|_| keep)
            };
            let fits = window.map_or(u64::MAX, |window| window - overhead);
            let choices = [
                (Keep::Exchanges(2), room / 3),
                (Keep::Exchanges(1), room / 2),
                (Keep::LastStep, fits),
                (Keep::Exchanges(1), fits),
            ];
            choices.into_iter().find_map(|(keep, share)| suits(keep, share))
        });
        if let Some(keep) = keep {
            self.notice(format!(
                "The context of {id} is {}; compacting.",
                if complaint.is_some() { "full" } else { "nearly full" }
            ));
            let mut changes = self.compact(lane, keep, None).await?;
            changes.extend(lane.is_main.then_some(Change::Head(lane.head)));
            self.keep(changes)?;
        }
        // Other servers refuse what does not fit; Ollama would drop it without a word.
        let would_be_dropped = lane.model.endpoint.name == "ollama" && window.is_some_and(|window| next(lane) > window);
        ensure!(
            !would_be_dropped && (keep.is_some() || complaint.is_none()),
            "the latest message, with the system prompt and tools (about {overhead} tokens), does not fit the context window of {id}{said}. \
             Shorten it (/undo takes it back), or choose a larger model and /retry"
        );
        Ok(())
    }

    /// Writes a summary and moves the lane behind it. The caller commits the changes.
    pub async fn compact(&self, lane: &mut Lane, keep: Keep, focus: Option<&str>) -> Result<Vec<Change>> {
        let (head, window) = (lane.head, self.engine.client.window(&lane.model).unwrap_or(ASSUMED_WINDOW));
        let nothing = || anyhow::anyhow!(NOTHING_TO_COMPACT);
        let (mut parts, source, count) = self.seat.read(|session| {
            let cut = session.compaction(head, keep).ok_or_else(nothing)?;
            let (earlier, said) = (
                cut.earlier.iter().map(|text| Part::Text((*text).clone())).collect::<Vec<_>>(),
                transcript(&cut.summarised),
            );
            if earlier_size(&cut) < window / 4 && !said.is_empty() {
                return anyhow::Ok((earlier, said, cut.summarised.len()));
            }
            Ok((
                Vec::new(),
                cut.earlier.iter().map(|text| format!("summary: {}\n\n", text.get())).collect::<String>() + &said,
                cut.summarised.len(),
            ))
        })?;
        let summary = self.summarise(lane, &source, focus).await?;
        parts.push(Part::text(&summary));
        let changes;
        (changes, lane.head) = self.seat.read(|session| {
            session.compaction(head, keep).map(|cut| session.compact(&cut, parts)).ok_or_else(nothing)
        })?;
        self.notice(format!(
            "Compacted {} into this summary; the journal keeps them all:\n{summary}",
            words::count(count, "message")
        ));
        Ok(changes)
    }
}
