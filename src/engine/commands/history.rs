//! Looking at the tree, mending it, and taking it elsewhere.

use anyhow::{Result, ensure};

use super::push;
use super::run::Run;
use super::undo::Direction;
use super::{again, open, show, undo};
use crate::command::{ExportOptions, History};
use crate::engine::cache_loss::{SIGNIFICANT_LOSS, cost_of_resending};
use crate::engine::desk::copies;
use crate::engine::desk::{saving, sessions};
use crate::engine::export::Export;
use crate::engine::state::engine_state::State;
use crate::engine::state::view::SessionRef;
use crate::engine::state::writer::Update;
use crate::engine::turn::body::body_of;
use crate::format::words;
use crate::protocol::{Error, Output, Screen};
use crate::render;
use crate::session::Push;
use crate::session::{
    Change, DELETE_STEP, EDIT_STEP, Extent, Header, ModelRequest, NodeId, Quirk, Role, Session, Settings, Snapshot,
};

pub async fn history(run: &Run, command: History) -> Result<()> {
    match command {
        History::Show(span) => show::show(run, span)?,
        History::List => {
            let messages = run.read(|session| session.path().iter().map(|node| node.message.clone()).collect());
            run.print(Output::History(messages));
        }
        History::Tree(None) => show_tree(run),
        History::Tree(Some(reference)) => {
            run.with(move |state, run| move_to(state, run, find(run, &reference)?)).await?
        }
        History::Fork { name, at, digressions, worktree } => {
            if worktree {
                copies::ensure_possible(&run.session())?;
            }
            let was_in_copy = run.read(|session| session.copy_of(session.top()).is_some());
            run.with(move |state, run| fork_here(state, run, name, at, digressions)).await?;
            if was_in_copy {
                run.notify(
                    "The fork starts from the project's own files, without what was changed in the private copy.",
                );
            }
            if worktree {
                push::push(run, Push { is_private: true, ..Push::default() }).await?;
            }
        }
        History::Edit { message, text: Some(text) } => edit(run, find(run, &message)?, text).await?,
        History::Edit { message, text: None } => {
            run.with(move |state, run| open_editor(state, run, find(run, &message)?, false)).await?
        }
        History::EditLastPrompt => {
            let prompt = run
                .read(|session| session.last_prompt().map(|node| node.id))
                .ok_or(Error::invalid("there is no prompt to edit yet"))?;
            run.with(move |state, run| open_editor(state, run, prompt, true)).await?;
        }
        History::Resend { message, text } => {
            run.with(move |state, run| again::resend(state, run, find(run, &message)?, &text)).await?
        }
        History::Delete(reference) => {
            run.with(move |state, run| delete_message(state, run, find(run, &reference)?)).await?
        }
        History::Copy(options) => show::copy(run, options)?,
        History::Undo { files, force } => undo::undo_or_redo(run, Direction::Undo, files, force).await?,
        History::UndoFiles { force } => undo::undo_files(run, force).await?,
        History::Redo { files, force } => undo::undo_or_redo(run, Direction::Redo, files, force).await?,
        History::Diff { is_last_turn } => undo::show_diff(run, is_last_turn).await?,
        History::Export(options) => export(run, &options).await?,
    }
    Ok(())
}

fn find(run: &Run, reference: &str) -> Result<NodeId> {
    run.read(|session| Ok(session.find(reference)?.id))
}

fn editable_text(run: &Run, id: NodeId) -> String {
    run.read(|session| session.tree.node(id).message.editable())
}

fn show_tree(run: &Run) {
    let rows = run.read(Session::tree_rows);
    if run.has_screen() && !rows.is_empty() {
        run.open_screen(Screen::Tree(rows));
    } else {
        run.print(Output::Tree(rows));
    }
}

fn move_to(state: &mut State, run: &Run, id: NodeId) -> Result<()> {
    run.change(state, "/tree", vec![Change::Head(Some(id))])?;
    let gist = run.read(|session| render::outline::gist(&session.tree.node(id).message));
    run.print(format!("Now at m{id}: {gist}\nYour next message branches from here."));
    if let Some(number) = run.read(|session| session.digressions_by_node().get(&id)?.number) {
        run.notify(format!(
            "That is in digression {number}. To go on there and leave this branch as it was: /undo, then \
             /reopen {number}."
        ));
    }
    Ok(())
}

async fn edit(run: &Run, id: NodeId, text: String) -> Result<()> {
    let new_text = text.clone();
    let replace = move |state: &mut State, run: &Run| {
        let changes = run.read(|session| session.edit(id, &new_text))?;
        let new_prompt = changes.iter().find_map(|change| match change {
            Change::Say { id, message, .. } if message.role == Role::User => Some(*id),
            _ => None,
        });
        change_message(state, run, EDIT_STEP, id, changes).map(|()| new_prompt)
    };
    let new_prompt = run.with(replace).await?;
    run.print("Edited; the earlier text stays in the tree.");
    if let Some(prompt) = new_prompt.filter(|_| run.has_screen()) {
        run.deliver().await?;
        again::offer_to_ask_again(run, prompt, text);
    }
    Ok(())
}

fn open_editor(state: &mut State, run: &Run, id: NodeId, sends: bool) -> Result<()> {
    state[&run.session()].ensure_top_is_idle()?;
    // Whatever would refuse the edit does so before the user has written it.
    run.read(|session| session.edit(id, "anything"))?;
    ensure!(run.has_screen(), Error::invalid("there is no terminal for an editor").with_hint("Write /edit N TEXT"));
    run.open_screen(Screen::Editor { message: format!("m{id}"), text: editable_text(run, id), sends });
    Ok(())
}

fn delete_message(state: &mut State, run: &Run, id: NodeId) -> Result<()> {
    let (changes, count) = run.read(|session| session.delete(id))?;
    change_message(state, run, DELETE_STEP, id, changes)?;
    run.print(format!(
        "Took {} off this branch. The text stays on disk, in the journal: to erase it for good, /fork, then \
         /session delete {}.",
        words::count(count, "message"),
        run.session().name()
    ));
    Ok(())
}

fn change_message(state: &mut State, run: &Run, label: &str, id: NodeId, changes: Vec<Change>) -> Result<()> {
    let was_summarised = run.read(|session| session.is_summarised(id));
    run.change(state, label, changes)?;
    if was_summarised {
        run.notify(
            "A summary held that message, so it is off the branch too, and the model gets the messages themselves \
             again. /compact writes a new summary.",
        );
    }
    Ok(())
}

async fn export(run: &Run, options: &ExportOptions) -> Result<()> {
    let session = run.session();
    let export = session.read(|stored| Export::of(stored, options, &session.project.paths))?;
    let path = run.wait(tokio::task::spawn_blocking(|| export.write())).await???;
    run.print(Output::AboutFile(format!("Exported to {path}.")));
    Ok(())
}

fn fork_here(state: &mut State, run: &Run, name: Option<String>, at: Option<String>, digressions: bool) -> Result<()> {
    let original = run.session();
    let is_cut = at.is_some();
    let head = match at {
        Some(reference) => Some(find(run, &reference)?),
        None => original.read(|session| head_to_fork(run, session, state[&original].job_on_top().is_some())),
    };
    let extent = Extent { head, is_cut, whole_stack: false, digressions };
    let worktree = original.read(|session| session.header.worktree.clone());
    fork(state, run, name, &original.name(), worktree, &original.read(|session| session.snapshot(extent)))?;
    share_cache_with(state, run, &original, head);
    Ok(())
}

/// Lets the fork in view go on from the last request that its original made up to `head`.
fn share_cache_with(state: &mut State, run: &Run, original: &SessionRef, head: Option<NodeId>) {
    let Ok(model) = run.model() else { return };
    let Some(setup) = original.read(|session| Some(session.setup_before(head, &model.name.id)?.0.clone())) else {
        return;
    };
    let (own_head, trim) = run.read(|session| (session.head(), session.top().trim));
    let digest = |session: &Session, head| {
        let request = ModelRequest { head, trimmed: trim.length, ..ModelRequest::default() };
        body_of(session, &setup, &request).payload.digest()
    };
    let tokens = run.read(|session| session.gauge(own_head, trim, &setup.model, setup.overhead()).next);
    let holds_ids = |session: &Session| {
        trim.length > 0 || session.tree.ancestry(own_head).any(|node| node.message.role == Role::Summary)
    };
    let may_differ = tokens >= SIGNIFICANT_LOSS && run.read(holds_ids);
    if may_differ && original.read(|session| digest(session, head)) != run.read(|session| digest(session, own_head)) {
        let cost = cost_of_resending(&model, &setup, tokens);
        run.notify(format!("The fork numbers its messages anew, so {cost}"));
    }
    if setup.has(Quirk::LaterSystem) {
        state[&run.session()].writer.stage(Update::of(vec![Change::Setup(setup.into())]));
    }
}

/// A prompt that the original is still answering would be answered a second time in the fork.
pub fn head_to_fork(run: &Run, original: &Session, is_at_work: bool) -> Option<NodeId> {
    let head = if is_at_work { original.head_before_open_exchange() } else { original.head() };
    if head != original.head() {
        run.notify(format!("The fork leaves out the last prompt, which {} has yet to answer.", original.name()));
    }
    head
}

/// Opens `snapshot` as a session of its own. Spending stays with the original.
pub fn fork(
    state: &mut State,
    run: &Run,
    name: Option<String>,
    original_name: &str,
    worktree: Option<String>,
    snapshot: &Snapshot,
) -> Result<()> {
    if let Some(name) = &name {
        sessions::check_name(state, name)?;
    }
    let name = name.unwrap_or_else(|| sessions::free_name(state, &format!("{original_name}-fork"), None));
    let model = snapshot.frames[0].settings.model.clone();
    let header = Header { worktree, ..sessions::new_header(&run.services, &name, model.clone()) };
    let fork = sessions::create(state, header, Some(Settings { model, ..Settings::default() }));
    saving::commit(state, &fork, Update::of(fork.read(|session| session.graft(snapshot))))?;
    // It is on the desk before it is synced, so a failure must not empty it.
    let writer = &mut state[&fork].writer;
    writer.keep_up_to(writer.position());
    sessions::add(state, &fork);
    open::arrive(state, run, &fork, "Forked into");
    Ok(())
}
