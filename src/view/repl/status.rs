//! The prompt, and the rows just above it.

use crate::engine::{Engine, Question, Seat, State};
use crate::render::{self, ACCENT, DIM, ERROR, Look, WARNING};
use crate::session::one_line;
use crate::view::{answers, presenter};

const LISTED: usize = 3;

pub fn prompt(seat: &Seat) -> String {
    presenter::prompt(&seat.name(), seat.read(|session| session.top().depth))
}

/// The current session's model and context, then the other sessions that have news.
pub fn row(engine: &Engine, look: Look) -> String {
    let (seat, seats) = (engine.current(), engine.seats());
    let status = engine.status(&seat);
    let counted = |count: usize, what: &str| (count > 0).then(|| (DIM, format!("{count} {what}")));
    let mut fields = vec![
        seat.is_unsaved().then(|| (ERROR, "NOT SAVED".into())),
        Some((DIM, shorten(&status.model))),
        Some((DIM, status.context)),
        engine.options.no_save.then(|| (DIM, "no save".into())),
        counted(status.attached, "attached"),
        (seat.state() == State::Streaming).then(|| (ACCENT, "streaming".into())),
    ];
    for (state, style) in
        [(State::Waiting, WARNING), (State::Failed, ERROR), (State::Done, ACCENT), (State::Streaming, DIM)]
    {
        let names: Vec<_> = seats
            .iter()
            .filter(|other| other.id != seat.id && other.state() == state)
            .map(|other| other.name())
            .collect();
        let who = if names.len() > LISTED { format!("{} others", names.len()) } else { names.join(", ") };
        fields.push((!names.is_empty()).then(|| (style, format!("{who}: {}", state.name()))));
    }
    fields
        .into_iter()
        .flatten()
        .map(|(style, text)| look.paint(style, &text.replace('\n', " ")))
        .collect::<Vec<_>>()
        .join(&look.paint(DIM, " · "))
}

/// A model that is a file is known by the file's name.
fn shorten(model: &str) -> String {
    model
        .split_once(":/")
        .and_then(|(provider, path)| Some(format!("{provider}:{}", path.rsplit('/').next()?)))
        .unwrap_or_else(|| model.into())
}

/// The queued messages, the command under way, and the lines held behind it.
pub fn waiting(seat: &Seat, lines: &[String], look: Look) -> Vec<String> {
    let label = if seat.is_unsaved() { "not saved" } else { "queued" };
    let (queued, mut rows) = seat.read(|session| {
        let rows: Vec<_> = session
            .queued_here()
            .take(LISTED)
            .map(|item| format!("{label}: {}", one_line(&item.text.get(), 200)))
            .collect();
        (session.queued_here().count(), rows)
    });
    rows.extend((queued > LISTED).then(|| format!("{label}: … and {} more", queued - LISTED)));
    if let Some((running, held)) = lines.split_first() {
        rows.push(format!("running {running} (Esc stops it)"));
        rows.extend(held.iter().take(LISTED).map(|line| format!("then: {line}")));
    }
    rows.iter().map(|row| look.paint(DIM, row)).collect()
}

pub fn choices(question: &Question, look: Look) -> Vec<String> {
    let mut rows = String::new();
    render::prose(&answers::choices(question), WARNING.bold(), look, &mut rows);
    rows.lines().map(Into::into).collect()
}
