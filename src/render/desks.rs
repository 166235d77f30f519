//! The words for desks.

use serde_json::{Value, json};

use crate::format::words::{self, columns, count};
use crate::protocol::{DeskPlace, DeskStatus, ListedDesk, SessionPresence};
use crate::session::one_line;

/// Every chat leaves such a desk, and the picker finds its session as well.
const MOST_OF_ONE_SESSION: usize = 10;
const LONGEST_SESSIONS: usize = 70;

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

/// The command line that joins it.
pub fn command(desk: &str, host: Option<&str>) -> String {
    let host = host.map_or(String::new(), |host| format!(" --host {}", quoted(host)));
    format!("digress{host} --desk {}", quoted(desk))
}

/// For the status row.
pub fn label(place: &DeskPlace) -> String {
    place.host.as_ref().map_or_else(|| format!("desk {}", place.name), |host| format!("desk {} on {host}", place.name))
}

pub fn arrival(place: &DeskPlace, allowed: &[String]) -> String {
    let mut text = format!("At {}, in {}. Its work goes on when you leave.", label(place), place.folder);
    if let Some(host) = &place.host {
        text += &format!(
            " Keys, tools, @PATH, !COMMAND, /attach, saves and exports are on {host}; your editor and clipboard are here."
        );
    }
    if !allowed.is_empty() {
        text += &format!(" It was started with --allow {}.", allowed.join(", "));
    }
    text
}

pub fn farewell(place: &DeskPlace, is_at_work: bool) -> String {
    let work = if is_at_work { ", where the work goes on" } else { "" };
    format!("Left {}{work}. `{}` comes back.", label(place), command(&place.name, place.host.as_deref()))
}

pub fn duration(seconds: u32) -> String {
    if seconds >= 60 && seconds.is_multiple_of(60) {
        count(seconds as usize / 60, "minute")
    } else {
        count(seconds as usize, "second")
    }
}

/// Empty for one that is merely open.
pub fn presence(session: &SessionPresence) -> &'static str {
    match session {
        SessionPresence { is_waiting: true, .. } => "waiting",
        SessionPresence { is_running: true, .. } => "running",
        SessionPresence { viewers: 1.., .. } => "viewed",
        _ => "",
    }
}

pub fn others(desks: &[DeskStatus]) -> String {
    let row = |desk: &DeskStatus, session: &SessionPresence| {
        let state = if session.is_waiting || session.is_running { presence(session) } else { "idle" };
        let viewed =
            if session.viewers > 0 { format!(", viewed in {}", count(session.viewers, "terminal")) } else { "".into() };
        [format!("  {}", session.name), format!("desk {}", desk.name), session.id.clone(), format!("{state}{viewed}")]
    };
    let rows = desks.iter().flat_map(|desk| desk.sessions.iter().map(move |session| row(desk, session)));
    format!("On other desks; /resume ID offers to join one:\n{}", columns(rows))
}

fn row(desk: &ListedDesk) -> [String; 4] {
    let session = |session: &SessionPresence| match presence(session) {
        "" => session.name.clone(),
        state => format!("{} ({state})", session.name),
    };
    let state = match desk {
        ListedDesk { is_in_terminal: true, .. } => "in a terminal".into(),
        ListedDesk { is_running: true, .. } => "running".into(),
        _ => format!("stored, {}", words::age(desk.updated)),
    };
    let sessions = desk.sessions.iter().map(session).collect::<Vec<_>>().join(", ");
    [desk.name.clone(), state, count(desk.sessions.len(), "session"), one_line(&sessions, LONGEST_SESSIONS)]
}

pub fn list(desks: &[ListedDesk]) -> String {
    if desks.is_empty() {
        return "This project has no desk yet. `digress --desk NAME` starts one.".into();
    }
    let mut of_one_session = 0;
    let is_shown = |desk: &&ListedDesk| {
        let is_slight = !desk.is_named && !desk.is_running && desk.sessions.len() == 1;
        of_one_session += usize::from(is_slight);
        !is_slight || of_one_session <= MOST_OF_ONE_SESSION
    };
    let table = columns(desks.iter().filter(is_shown).map(row));
    match of_one_session.saturating_sub(MOST_OF_ONE_SESSION) {
        0 => table,
        older => format!("{table}\n… and {} of one session; `digress -r` finds those.", count(older, "older desk")),
    }
}

pub fn as_json(desks: &[ListedDesk]) -> Value {
    let as_json = |desk: &ListedDesk| {
        let names: Vec<&str> = desk.sessions.iter().map(|session| session.name.as_str()).collect();
        json!({"name": desk.name, "running": desk.is_running, "sessions": names.len(), "names": names})
    };
    desks.iter().map(as_json).collect()
}
