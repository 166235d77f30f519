//! Opening a digression.

use anyhow::{Result, ensure};

use super::run::Run;
use super::{digressions, pop};
use crate::engine::desk::{copies, saving};
use crate::engine::state::engine_state::State;
use crate::engine::state::writer::Update;
use crate::engine::turn::send::{self, label_of_turn};
use crate::protocol::{Error, Output, Problem, PushKind};
use crate::session::Push;

pub async fn push(run: &Run, mut push: Push) -> Result<()> {
    ensure!(push.text.as_ref().is_none_or(|text| !text.trim().is_empty()), Problem::EmptyMessage);
    if !push.is_private {
        return run.with(|state, run| push_now(state, run, push).map(|pushed| run.print(pushed))).await;
    }
    copies::ensure_possible(&run.session())?;
    let (text, files) = (push.text.take(), std::mem::take(&mut push.files));
    let pushed = run.with(|state, run| push_now(state, run, push)).await?;
    digressions::make_copy_or_undo(run).await?;
    run.print(pushed);
    run.print("It works in a private copy of the project. /pop merges its changes, and /pop files=no drops them.");
    match text {
        Some(text) => run.with(|state, run| run.send(state, &run.session(), text, files).map(drop)).await,
        None => Ok(()),
    }
}

fn push_now(state: &mut State, run: &Run, push: Push) -> Result<Output> {
    let session = run.session();
    let is_during_turn = pop::is_digressing_during_turn(state, run)?;
    if push.back.is_some() && state[&session].job_in_view().is_some() {
        let busy = Error::busy("back= cannot move exchanges during a reply, so nothing changed");
        return Err(busy.with_hint("/wait for it, or stop it with Esc").into());
    }
    let opening = push.back.map_or(PushKind::New, PushKind::Back);
    let text = push.text.clone();
    let changes = run.read(|session| session.push(push, is_during_turn))?;
    let label = text.as_ref().map_or("/push".into(), |text| format!("/push, with {}", label_of_turn(text)));
    saving::commit(state, &session, Update::step(&label, changes))?;
    if let Some(text) = text {
        send::start_turn(state, &session, session.top_frame(), run.listener(), text, None);
    }
    Ok(Output::Pushed { opening, is_during_turn, position: session.position() })
}
