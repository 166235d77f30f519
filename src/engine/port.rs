//! A client's end of the engine, in the engine's own process.

use std::rc::Rc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

use super::desk::{events, joining, opening, status};
use super::services::Services;
use super::state::client::Presence;
use super::state::engine_state::Handle;
use super::state::view::ClientRef;
use super::{main_loop, requests};
use crate::protocol::{ClientAbilities, ClientMessage, DeskSnapshot, Notice, Opening, Port, ServerMessage};

/// The client leaves when this is dropped.
pub struct LocalPort {
    pub handle: Handle,
    pub client: ClientRef,
}

/// Starts an engine for one client, with which it ends.
pub fn open(services: Rc<Services>, opening: Opening, abilities: ClientAbilities) -> Result<(LocalPort, DeskSnapshot)> {
    let (handle, (client, snapshot)) = main_loop::start(services, |state| {
        let client = opening::open_for_client(state, opening, abilities)?;
        Ok((client.clone(), status::snapshot(state, &client)))
    })?;
    Ok((LocalPort { handle, client }, snapshot))
}

impl Port for LocalPort {
    fn send(&self, message: ClientMessage) {
        let client = self.client.clone();
        self.handle.post(move |state| requests::receive(state, &client, message));
    }

    fn receive(&self) -> LocalBoxFuture<'_, ServerMessage> {
        Box::pin(async {
            loop {
                if let Some(message) = self.try_receive() {
                    return message;
                }
                self.client.outbox.news().await;
            }
        })
    }

    fn try_receive(&self) -> Option<ServerMessage> {
        self.client.outbox.take(|| {
            let client = self.client.clone();
            self.handle.post(move |state| {
                let notice = Notice::from("This client fell behind, so here is how things stand now.");
                events::tell(state, &client, &state[&client].current.clone(), notice);
                client.outbox.push_snapshot(joining::catch_up(state, &client));
            });
        })
    }
}

impl Drop for LocalPort {
    fn drop(&mut self) {
        let client = self.client.clone();
        self.handle.post(move |state| match state.services.desk_name() {
            Some(_) => joining::set_presence(state, &client, Presence::Gone),
            None => state.handle.stop(),
        });
    }
}
