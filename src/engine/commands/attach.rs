//! `/attach`, and the files that a message mentions.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::large_message;
use super::run::Run;
use crate::attach::{Gathered, Reader, Room, Source, Wanted};
use crate::command::Attach;
use crate::engine::desk::{permission, saving};
use crate::engine::setup;
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::protocol::{Attachment, Error, Notice, Output};
use crate::provider::Model;
use crate::render;
use crate::session::{Change, Part, Session, Settings};
use crate::tool::sandbox::ScanDepth;
use crate::tool::{Approval, ApprovalTopic, Mask};

/// In bytes. A shorter text fits any window.
const SHORTEST_CHECKED: usize = 2000;

fn listed<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Vec<Attachment> {
    let attachment =
        |part: &Part| Attachment { name: part.attachment().unwrap_or_default().into(), tokens: part.estimate() };
    parts.into_iter().map(attachment).collect()
}

pub async fn attachments(run: &Run, command: Attach) -> Result<()> {
    match command {
        Attach::List => run.print(Output::Waiting(listed(waiting(run).iter().map(Arc::as_ref)))),
        Attach::Add(names) => {
            let parts = gather(run, &names, Wanted::Named, &run.settings()).await?;
            run.with(|state, run| attach(state, run, "/attach", parts)).await?;
        }
        Attach::Drop(number) => run.with(move |state, run| drop_attachments(state, run, number)).await?,
    }
    Ok(())
}

/// What the typed line mentions, for its message `text` to a frame with these settings.
pub async fn mentioned_files(run: &Run, text: &str, settings: &Settings) -> Result<Vec<Part>> {
    let parts = read_mentions(run, text, settings).await?;
    large_message::confirm_size(run, text, &parts, Some(&run.session()), std::slice::from_ref(&settings.model)).await?;
    Ok(parts)
}

/// The same, for a caller that confirms the size itself.
pub async fn read_mentions(run: &Run, text: &str, settings: &Settings) -> Result<Vec<Part>> {
    let names = std::mem::take(&mut run.progress.borrow_mut().mentions);
    let parts = if names.is_empty() { Vec::new() } else { gather(run, &names, Wanted::Mentioned, settings).await? };
    check_size_of_typed(run, text, &parts, settings).await?;
    warn_if_blind(run, &parts);
    run.progress.borrow_mut().mentioned = listed(&parts);
    Ok(parts)
}

/// Call it once the message is sent.
pub async fn name_mentioned_files(run: &Run) -> Result<()> {
    let mentioned = std::mem::take(&mut run.progress.borrow_mut().mentioned);
    if !mentioned.is_empty() {
        // Lets the turn show its prompt first.
        run.deliver().await?;
        run.print(Output::Mentioned(mentioned));
    }
    Ok(())
}

/// For a line that holds no message.
pub fn warn_of_unused_mentions(run: &Run) {
    let paths = &run.session().project.paths;
    let names = std::mem::take(&mut run.progress.borrow_mut().mentions);
    for name in names.iter().filter(|name| crate::attach::looks_like_file(name, paths)) {
        run.notify(format!("@{name} is only text in this command. /attach adds a file to the next message."));
    }
}

/// In the history, a message that cannot fit would only be summarised, piece by piece, at the next turn.
async fn check_size_of_typed(run: &Run, text: &str, mentioned: &[Part], settings: &Settings) -> Result<()> {
    if !run.client.abilities.is_person || text.len() < SHORTEST_CHECKED {
        return Ok(());
    }
    let mut room = room_under(run, settings).await?;
    mentioned.iter().chain([&Part::text(text)]).try_for_each(|part| room.take(part, "this message"))
}

fn waiting(run: &Run) -> Vec<Arc<Part>> {
    run.read(|session| session.attached().cloned().collect())
}

/// The history does not count, since it can be compacted.
pub async fn room_under(run: &Run, settings: &Settings) -> Result<Room> {
    let model = Model::new(&settings.model, &run.services.config())?;
    run.wait(run.services.models.learn_window(&model)).await?;
    let overhead = setup::as_it_stands(&run.session(), settings, &model).overhead();
    Ok(Room {
        model: model.name.to_string(),
        window: run.services.models.stated_window(&model),
        taken: overhead + run.read(Session::attached_tokens),
        waiting: waiting(run),
        takes_documents: model.abilities.documents,
    })
}

/// All that `names` stand for, or an error. It says what it leaves out.
pub async fn gather(run: &Run, names: &[String], wanted: Wanted, settings: &Settings) -> Result<Vec<Part>> {
    let session = run.session();
    let mut workspace = session.project.workspace(None);
    let mut paths = session.project.paths.clone();
    if !names.is_empty() && session.read(|session| session.copy_of(session.top()).is_some()) {
        workspace = run.workspace().await?;
        (paths.cwd, paths.project) = (workspace.cwd.clone(), workspace.root.clone());
    }
    let sources = crate::attach::find_sources(names, wanted, &paths)?;
    let reads_any = sources.iter().any(|source| !matches!(source, Source::Nothing(_)));
    let reader = Reader {
        paths: paths.clone(),
        workspace,
        rules: session.project.rules(settings.agent.as_deref().as_slice())?,
        mask: if reads_any { mask(run, settings).await? } else { Mask::default() },
        room: room_under(run, settings).await?,
    };
    let mut pages = Vec::new();
    for source in &sources {
        match source {
            Source::File(name) | Source::Lines(name, _) => approve_reading(run, settings, name, &reader).await?,
            Source::Address(url) => {
                pages.push(run.wait(crate::attach::fetch(url.clone(), &run.services.config())).await??)
            }
            _ => {}
        }
    }
    let Gathered { parts, left_out, mut not_found, .. } =
        run.wait(tokio::task::spawn_blocking(move || reader.read(sources, pages, wanted))).await???;
    not_found.retain(|name| crate::attach::looks_like_file(name, &paths));
    let refused = not_found.clone();
    let refused_before =
        run.with(|state, run| std::mem::replace(&mut state[&run.client].refused_mentions, refused)).await;
    if not_found.iter().any(|name| !refused_before.contains(name)) {
        let message = format!("there is no file {}, so nothing was sent", not_found.join(" or "));
        return Err(Error::invalid(message).with_hint("Correct it, or press Enter to send it as text").into());
    }
    if !left_out.is_empty() {
        run.notify(format!("Left out {}.", render::attachments::left_out(&left_out)));
    }
    run.tell_each(not_found.into_iter().map(Notice::MentionIsText));
    Ok(parts)
}

pub fn attach(state: &mut State, run: &Run, label: &str, mut parts: Vec<Part>) -> Result<()> {
    run.read(|session| parts.retain(|part| session.attached().all(|waiting| **waiting != *part)));
    let attached = listed(&parts);
    if parts.is_empty() {
        run.print("That is attached already.");
        return Ok(());
    }
    warn_if_blind(run, &parts);
    let mut changes = Vec::from_iter(run.read(|session| session.detach_older_versions(&parts)));
    changes.push(Change::Attach(parts));
    saving::commit(state, &run.session(), Update::step(label, changes))?;
    let (names, total) = (render::attachments::names(&attached), render::attachments::total(&attached));
    run.print(Output::AboutFile(format!("Attached {names} to your next message ({total}).")));
    Ok(())
}

/// For whatever is about to be attached to a frame with these settings.
pub async fn mask(run: &Run, settings: &Settings) -> Result<Mask> {
    let session = run.session();
    run.wait(run.services.models.fetch_keys(&settings.model)).await?;
    let rules = session.project.rules(settings.agent.as_deref().as_slice())?;
    run.wait(Mask::load(run.services.models.redactor(), &session.workspace(), &rules, ScanDepth::Quick)).await?
}

pub fn warn_if_blind(run: &Run, parts: &[Part]) {
    let has_image = parts.iter().any(|part| matches!(part, Part::Image(_)));
    if has_image && run.model().is_ok_and(|model| !model.abilities.vision) {
        run.notify("This model cannot see images; it will be told that one was left out.");
    }
}

/// Without a number, all of them.
fn drop_attachments(state: &mut State, run: &Run, number: Option<usize>) -> Result<()> {
    let waiting = waiting(run);
    let count = waiting.len();
    ensure!(count > 0, Error::invalid("nothing is attached"));
    let exists = number.is_none_or(|number| (1..=count).contains(&number));
    ensure!(
        exists,
        Error::invalid(format!("the attachments have the numbers 1 to {count}")).with_hint("/attach lists them")
    );
    let range = number.map_or(0..count, |number| number - 1..number);
    let dropped = listed(waiting[range.clone()].iter().map(Arc::as_ref));
    saving::commit(state, &run.session(), Update::step("/attach drop", vec![Change::Detach(range.collect())]))?;
    run.print(format!("Dropped {}.", render::attachments::names(&dropped)));
    Ok(())
}

/// Typing a path is permission enough, unless the file is confidential: a script or a macro may have typed it.
async fn approve_reading(run: &Run, settings: &Settings, typed: &str, reader: &Reader) -> Result<()> {
    // A path that leads nowhere is reported by the attempt to read it.
    let Ok(place) = reader.workspace.follow(&reader.paths.resolve(typed)) else { return Ok(()) };
    let access = reader.workspace.may_read(&place, &reader.rules);
    if !access.is_confidential || !place.absolute.is_file() {
        return Ok(());
    }
    let approval = Approval::of_reading(&place, access.judgement, ApprovalTopic::Attachment(typed.into()));
    let (asker, agents) = (run.asker(), Vec::from_iter(settings.agent.clone()));
    let approving = permission::approve(&asker, agents, approval, run.can_answer().await);
    run.wait(approving).await?.map(drop).with_context(|| format!("{typed} was not attached"))
}
