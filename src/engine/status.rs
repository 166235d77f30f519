//! How things stand, for status rows and lists.

use super::{Engine, Seat};
use crate::provider::Model;
use crate::session::{NodeId, Session};
use crate::words;

pub struct Status {
    pub model: String,
    pub context: String,
    pub attached: usize,
}

impl Engine {
    pub fn status(&self, seat: &Seat) -> Status {
        seat.read(|session| {
            let name = &session.settings().model;
            Status {
                model: name.alias.as_ref().unwrap_or(&name.id).clone(),
                context: Model::new(name, &self.config)
                    .map_or("unknown provider".into(), |model| self.context_use(seat, session.head(), &model)),
                attached: session.view.attached.len(),
            }
        })
    }

    pub(super) fn gauge(&self, seat: &Seat, head: Option<NodeId>, model: &Model) -> crate::session::Gauge {
        let servers: Vec<_> = seat.read(|session| {
            session.settings().tools.servers.iter().filter_map(|name| self.project.servers.running(name)).collect()
        });
        seat.read(|session| session.gauge(head, &model.name.id, self.setup(seat, model, &servers).overhead()))
    }

    pub(super) fn context_use(&self, seat: &Seat, head: Option<NodeId>, model: &Model) -> String {
        words::context(self.gauge(seat, head, model), self.client.window(model))
    }

    pub(super) fn describe(&self, seat: &Seat) -> String {
        seat.read(|session| {
            format!(
                "{}: depth {}, {}, model {}",
                seat.name(),
                session.top().depth,
                words::count(session.exchanges(), "exchange"),
                session.settings().model
            )
        })
    }

    /// Says what will stand in the way of the frame's next turn.
    pub(super) fn forewarn(&self, seat: &Seat) {
        let Ok(model) = seat.read(|session| Model::new(&session.settings().model, &self.config)) else { return };
        if let Err(problem) = model.endpoint.check() {
            self.notice(seat, format!("{problem:#}."));
        }
        let next = self.gauge(seat, seat.read(Session::head), &model).next;
        if let Some(window) = self.client.window(&model).filter(|window| next > *window) {
            self.notice(seat, format!("The history (about {next} tokens) is over this model's context window of {window}; the next turn will compact it."));
        }
        if model.endpoint.name == crate::provider::LOCAL
            && seat.read(|session| session.settings().tools != Default::default())
        {
            self.notice(seat, "The in-process model cannot call tools; /model chooses one that can.");
        }
    }
}
