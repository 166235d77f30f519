//! Spending over all stored sessions.

use std::collections::HashMap;

use anyhow::Result;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::index::{Index, spending};
use crate::session::Totals;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Grouping {
    Day,
    Model,
    Project,
    Session,
}

#[derive(Default)]
pub struct SpendingGroup {
    /// A local date, a model's id, a project's folder or a session's id.
    pub key: String,
    /// Only of a session.
    pub name: String,
    pub totals: Totals,
}

impl Index {
    /// Days are in order, and other groups dearest first. Today is one of the `days`.
    pub fn spending(&mut self, days: Option<u32>, by: Grouping) -> Result<Vec<SpendingGroup>> {
        let zone = TimeZone::system();
        let entries = self.refresh(false, &|_, _| {})?;
        let sessions: HashMap<_, _> = entries.iter().map(|entry| (entry.key, entry)).collect();
        let mut groups: HashMap<String, SpendingGroup> = HashMap::new();
        for spent in spending::since(&self.db, days.and_then(|days| start_of_last(days, &zone)).unwrap_or(0))? {
            let Some(session) = sessions.get(&spent.key) else { continue };
            let key = match by {
                Grouping::Day => Timestamp::from_millisecond(spent.at)
                    .map_or_else(|_| "unknown".into(), |time| zone.to_datetime(time).date().to_string()),
                Grouping::Model => spent.model,
                Grouping::Project => session.project.clone(),
                Grouping::Session => session.id.clone(),
            };
            let group = groups.entry(key).or_default();
            group.totals.merge(&spent.totals);
            if by == Grouping::Session {
                group.name.clone_from(&session.name);
            }
        }
        let mut groups = Vec::from_iter(groups.into_iter().map(|(key, group)| SpendingGroup { key, ..group }));
        let paid = |group: &SpendingGroup| if by == Grouping::Day { 0 } else { group.totals.cost.paid };
        groups.sort_unstable_by(|a, b| paid(b).cmp(&paid(a)).then_with(|| a.key.cmp(&b.key)));
        Ok(groups)
    }
}

/// `None` if that is before any calendar.
fn start_of_last(days: u32, zone: &TimeZone) -> Option<i64> {
    let today = zone.to_datetime(Timestamp::now()).date();
    let first = today.checked_sub(Span::new().try_days(days.saturating_sub(1)).ok()?).ok()?;
    Some(first.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_millisecond())
}
