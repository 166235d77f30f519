//! A command that goes on in the background.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::capture::Captured;
use super::run::{Ending, Started};
use crate::session::Outcome;
use crate::tool::host::ToolNotice;
use crate::tool::output::ToolOutput;
use crate::tool::sandbox::Obstacle;

/// How long a hook that a job has planted may stay in its place.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const LOOK_FOR_OUTPUT_EVERY: Duration = Duration::from_millis(20);

pub struct Job {
    pub id: usize,
    pub line: String,
    output: Rc<RefCell<Captured>>,
    stop: CancellationToken,
    ended: CancellationToken,
    ending: RefCell<Option<Ending>>,
    obstacle: RefCell<Option<Obstacle>>,
}

impl Job {
    pub(super) fn start(
        id: usize,
        line: &str,
        started: Started,
        limit: Duration,
        notify: Box<dyn Fn(ToolNotice)>,
    ) -> Rc<Self> {
        let job = Rc::new(Self {
            id,
            line: line.into(),
            output: started.process.output.clone(),
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
            ending: RefCell::default(),
            obstacle: RefCell::default(),
        });
        tokio::task::spawn_local(job.clone().supervise(started, limit, notify));
        job
    }

    async fn supervise(self: Rc<Self>, started: Started, limit: Duration, notify: Box<dyn Fn(ToolNotice)>) {
        let _ends = self.ended.clone().drop_guard();
        let has_exited = CancellationToken::new();
        let wait = async {
            let _exits = has_exited.clone().drop_guard();
            started.process.wait(limit, &self.stop).await
        };
        let check = async {
            let Some(sandbox) = &started.sandbox else { return };
            while has_exited.run_until_cancelled(tokio::time::sleep(CHECK_EVERY)).await.is_some() {
                sandbox.disarm_planted(&notify).await;
            }
            sandbox.disarm_planted(&notify).await;
        };
        let (ending, ()) = tokio::join!(wait, check);
        let last_words = ending.with_output(self.output.borrow().latest());
        self.obstacle.replace(started.sandbox.and_then(|sandbox| sandbox.obstacle(&self.line, &last_words, true)));
        self.ending.replace(Some(ending.clone()));
        if !self.stop.is_cancelled() {
            notify(ToolNotice::JobEnded { id: self.id, how: ending.how });
        }
    }

    pub fn is_running(&self) -> bool {
        self.ending.borrow().is_none()
    }

    /// How the sandbox has stopped it, once it has ended.
    pub fn take_obstacle(&self) -> Option<Obstacle> {
        self.obstacle.take()
    }

    pub fn ask_to_stop(&self) {
        self.stop.cancel();
    }

    pub async fn wait_for_end(&self) {
        self.ended.cancelled().await;
    }

    /// Returns once there is output to read, the job has ended, or `patience` has run out.
    pub async fn wait_for_news(&self, patience: Duration) {
        let started = Instant::now();
        while self.is_running() && self.output.borrow().total() == 0 && started.elapsed() < patience {
            tokio::time::sleep(LOOK_FOR_OUTPUT_EVERY).await;
        }
    }

    /// What it has printed since the last report, and how it stands.
    pub fn report(&self) -> ToolOutput {
        let (outcome, state) = match &*self.ending.borrow() {
            None => (Outcome::Ok, "is running".into()),
            Some(ending) if ending.outcome == Outcome::Cancelled => (Outcome::Ok, "is stopped".into()),
            Some(ending) => (ending.outcome, format!("has ended, {}", ending.how)),
        };
        let mut output = ToolOutput::new(outcome, self.output.borrow_mut().take());
        output.add_note(&format!("job {} {state}", self.id));
        output
    }
}
