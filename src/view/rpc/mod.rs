//! `digress rpc`. docs/rpc.md is the reference.

mod events;
mod methods;

use std::rc::Rc;

use anyhow::Result;

use self::methods::Methods;
use super::exit::{CtrlC, Exit};
use super::json_rpc::{self, RpcServer};
use super::launch::Launch;
use crate::command::Input;
use crate::protocol::{ClientAbilities, Request, Target};

pub async fn main(launch: Launch) -> Result<u8> {
    let mut exit = Exit::listen(CtrlC::Quits)?;
    let mut server = RpcServer::start();
    let paths = launch.paths.clone();
    let outbox = server.outbox.clone();
    let started = launch.start(ClientAbilities { can_answer: true, ..ClientAbilities::default() }, move |event| {
        if let Some(notification) = events::notification(&event) {
            outbox.push(&notification);
        }
    });
    let connection = started.await.inspect_err(|_| server.outbox.close())?;
    let methods = Rc::new(Methods { connection: connection.clone(), paths });
    let served = async {
        tokio::select! {
            () = serve(&methods, &mut server.input) => 0,
            _ = &mut server.writer => 1,
        }
    };
    let ended = exit.after(&connection, served).await;
    server.finish(&mut exit, ended.is_signalled).await;
    ended.saved.map(|()| ended.code)
}

async fn serve(methods: &Rc<Methods>, input: &mut json_rpc::RequestReader) {
    let connection = &methods.connection;
    input.serve(methods).await;
    connection.post(Request::StopAnswering);
    while !connection.is_leaving() && input.pending.join_next().await.is_some() {}
    // A desk with a process of its own finishes the turns that nobody waits for.
    if !connection.is_leaving() && connection.desk().project.desk.is_none() {
        connection.execute(Target::Current, Input::WAIT_FOR_ALL).await.ok();
    }
}
