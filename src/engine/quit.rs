//! The one way out: stop the work, save every session, and say what could not be saved.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::saving::{cause, remedy};
use super::{Answer, Engine, Question, Seat};
use crate::store::{Durability, journal, restore};

impl Engine {
    pub fn is_quitting(&self) -> bool {
        self.is_quitting.get()
    }

    /// `/quit`. A person at a terminal can stay, to make room for what is not saved.
    pub(super) async fn quit(&self) {
        if self.options.front.is_typed() {
            self.stop_work().await;
            let problems: Vec<String> = self.save_all().into_iter().map(|(_, problem)| problem).collect();
            if !problems.is_empty() && !self.confirm_quit(&problems).await {
                self.notice(&self.current(), "Still here. /quit tries again.");
                return;
            }
        }
        self.is_quitting.set(true);
    }

    async fn confirm_quit(&self, problems: &[String]) -> bool {
        let text = format!(
            "{}.\nYou can also keep it elsewhere, with `/session save PATH stack=yes`. Quit anyway?",
            problems.join(".\n")
        );
        let answer = self.ask(&self.current(), None, Question { text, ..Question::default() }).await;
        answer != Some(Answer::Deny)
    }

    /// Stops all work, keeping what has arrived, saves every session and ends the MCP servers.
    /// It fails if a session is still not saved.
    pub async fn shut_down(&self) -> Result<()> {
        self.stop_work().await;
        self.project.servers.keep(|_| false);
        let mut problems = Vec::new();
        for (seat, problem) in self.save_all() {
            problems.push(format!("{problem}. {}", rescue(&seat)));
        }
        if !problems.is_empty() {
            bail!(problems.join("\n"));
        }
        Ok(())
    }

    async fn stop_work(&self) {
        let busy: Vec<_> = self.loaded().into_iter().filter(|seat| seat.is_busy()).collect();
        if busy.is_empty() {
            return;
        }
        let names: Vec<_> = busy.iter().map(|seat| seat.name()).collect();
        let notice = format!("Interrupted the work under way in {}. The partial replies are kept.", names.join(", "));
        self.notice(&self.current(), notice);
        for seat in &busy {
            self.interrupt(seat);
        }
        self.until(|| busy.iter().all(|seat| !seat.is_busy())).await;
    }

    /// Returns each session that could not be saved, with the cause. One whose file has gone is written again.
    fn save_all(&self) -> Vec<(Rc<Seat>, String)> {
        let mut seats = self.loaded();
        for seat in self.unsaved.borrow().iter() {
            if !seats.iter().any(|loaded| Rc::ptr_eq(loaded, seat)) {
                seats.push(seat.clone());
            }
        }
        let mut failures = Vec::new();
        for seat in seats.into_iter().filter(|seat| seat.is_used() && !seat.is_closed()) {
            let was_behind = !seat.is_up_to_date();
            match self.write(&seat, &[], Durability::Synced) {
                Ok(()) if was_behind => self.store_desk(),
                Ok(()) => {}
                Err(error) => {
                    let problem = format!("{} is NOT SAVED: {}. {}", seat.name(), cause(&seat, &error), remedy(&error));
                    failures.push((seat, problem));
                }
            }
        }
        failures
    }
}

/// The last resort: the folder for temporary files is often on another disk.
fn rescue(seat: &Seat) -> String {
    let path = std::env::temp_dir().join(format!("digress-{}.jsonl", journal::new_id()));
    let content = seat.read(|session| restore::content(session, &[]));
    match restore::write_new(&path, &content) {
        Ok(_) => format!("A copy is in {0}; `/session load {0}` opens it", path.display()),
        Err(error) => format!("No copy could be put in {} either: {error}", std::env::temp_dir().display()),
    }
}
