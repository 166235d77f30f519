//! Tells the other terminals in a session what a command has changed under them.

use anyhow::Result;

use super::run::Run;
use crate::command::{Command, Stack};
use crate::protocol::{EventKind, Notice};
use crate::session::Session;

pub async fn in_sight_of_others(
    run: &Run,
    command: Command,
    dispatch: impl AsyncFnOnce(Command) -> Result<()>,
) -> Result<()> {
    let session = run.session();
    let look = || {
        let session = session.clone();
        run.with(move |state, run| {
            let others = state.clients_where(|other| other.is_viewing(&session) && other.view != run.client);
            let open = &state[&session];
            (others, (session.read(Session::record_count), open.permission_mode(), open.is_closed))
        })
    };
    let (others, before) = look().await;
    if others.is_empty() {
        return dispatch(command).await;
    }
    let earlier_outputs = run.progress.borrow().outputs.len();
    let mut said = Vec::new();
    // Its turn shows no prompt.
    if let Command::Stack(Stack::Aside { text, .. }) = &command {
        said.push(EventKind::Started(format!("/aside {text}")));
    }
    dispatch(command).await?;
    said.extend(run.progress.borrow().outputs[earlier_outputs..].iter().cloned().map(EventKind::Output));
    if said.is_empty() || look().await.1 == before {
        return Ok(());
    }
    said.insert(0, Notice::from("From another client:").into());
    for other in others {
        let told = said.iter().map(|kind| (other.clone(), (session.clone(), None, kind.clone())));
        run.progress.borrow_mut().for_others.extend(told);
    }
    Ok(())
}
