//! Sessions that a program knows by keys of its own. Only a few of the idle ones stay open.

use std::rc::Rc;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use super::sessions::LONGEST_NAME;
use super::{loading, saving, sessions};
use crate::engine::state::engine_state::State;
use crate::engine::state::view::SessionRef;
use crate::os::files;
use crate::os::paths::Paths;
use crate::protocol::Error;
use crate::session::{Header, one_line};

const LONGEST_KEY: usize = 1024;
const MOST_IDLE: usize = 32;
/// Of the hash. A stranger may choose the key, and must not be able to find one that leads to another's session.
const ID_BYTES: usize = 10;
/// The desk's list, and the loop's own entry. A client, a job or a request that is at work in it holds one more.
const HOLDERS_OF_IDLE: usize = 2;

/// The id follows from the project and the key, so there is no table of keys to lose.
fn id_of_channel(paths: &Paths, key: &str) -> String {
    let hash = Sha256::digest([paths.project_name().as_bytes(), b"\0", key.as_bytes()].concat());
    hash[..ID_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn open_channel(state: &mut State, key: &str) -> Result<SessionRef> {
    let is_fit = (1..=LONGEST_KEY).contains(&key.len());
    ensure!(is_fit, Error::invalid(format!("a channel's key must have from 1 to {LONGEST_KEY} bytes")));
    let id = id_of_channel(&state.services.project.paths, key);
    let session = match state.desk.iter().find(|open| *open.id == *id) {
        Some(open) => open.clone(),
        None => add_channel(state, id, key)?,
    };
    let now = state.next_key();
    state[&session].last_use_as_channel = state[&session].last_use_as_channel.map(|_| now);
    state.changes.channels = true;
    Ok(session)
}

fn add_channel(state: &mut State, id: String, key: &str) -> Result<SessionRef> {
    // Each channel at work holds its journal and a connection open.
    files::allow_many_open();
    let session = if state.services.project.paths.journal(&id).exists() {
        loading::load_stored(state, &id)?
    } else {
        let name = one_line(&format!("channel-{}", key.replace(char::is_control, " ")), LONGEST_NAME - 1);
        let header = sessions::new_header(&state.services, &name, state.services.default_model());
        sessions::create(state, Header { id, ..header }, None)
    };
    state[&session].last_use_as_channel = Some(0);
    sessions::add(state, &session);
    Ok(session)
}

pub fn close_idle(state: &mut State) {
    // Without a journal, closing one would lose it.
    if state.services.options.no_save {
        return;
    }
    let is_idle_channel = |session: &&SessionRef| {
        state[*session].last_use_as_channel.is_some()
            && Rc::strong_count(session) == HOLDERS_OF_IDLE
            && !state[*session].is_at_work()
    };
    let mut idle = Vec::from_iter(state.desk.iter().filter(is_idle_channel).cloned());
    idle.sort_by_key(|session| std::cmp::Reverse(state[session].last_use_as_channel));
    for session in idle.iter().skip(MOST_IDLE) {
        if !state[session].is_used || saving::write_staged(state, session).is_ok() {
            state[session].close();
            sessions::remove(state, session, None);
        }
    }
}
