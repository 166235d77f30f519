//! A command that goes on in the background.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::capture::Captured;
use super::run::{ProcessEnd, StartedCommand};
use crate::preferences::permission_mode::Access;
use crate::protocol::Notice;
use crate::session::{FrameId, Outcome};
use crate::tool::mask::Mask;
use crate::tool::output::ToolOutput;
use crate::tool::sandbox::Sandbox;

/// How long a hook that a job has created may stay in its place.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const LOOK_FOR_OUTPUT_EVERY: Duration = Duration::from_millis(20);

pub struct ShellJob {
    pub id: usize,
    pub line: String,
    pub access: Access,
    /// The frame in whose private copy it runs.
    pub(super) copy: Option<FrameId>,
    limits: String,
    output: Rc<RefCell<Captured>>,
    stop: CancellationToken,
    ended: CancellationToken,
    ending: RefCell<Option<ProcessEnd>>,
}

impl ShellJob {
    pub(super) fn start(
        id: usize,
        line: &str,
        started: StartedCommand,
        limit: Duration,
        notify: Box<dyn Fn(Notice)>,
    ) -> Rc<Self> {
        let job = Rc::new(Self {
            id,
            line: line.into(),
            access: started.access,
            copy: started.sandbox.as_ref().and_then(Sandbox::copy),
            limits: started.limits.clone(),
            output: started.process.output.clone(),
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
            ending: RefCell::default(),
        });
        tokio::task::spawn_local(job.clone().supervise(started, limit, notify));
        job
    }

    async fn supervise(self: Rc<Self>, started: StartedCommand, limit: Duration, notify: Box<dyn Fn(Notice)>) {
        let _ends = self.ended.clone().drop_guard();
        let has_exited = CancellationToken::new();
        let wait = async {
            let _exits = has_exited.clone().drop_guard();
            started.process.wait(limit, &self.stop).await
        };
        let check = async {
            let Some(sandbox) = &started.sandbox else { return };
            while has_exited.run_until_cancelled(tokio::time::sleep(CHECK_EVERY)).await.is_some() {
                sandbox.sanitize_new_repositories(&notify).await;
            }
            sandbox.sanitize_new_repositories(&notify).await;
        };
        let (ending, ()) = tokio::join!(wait, check);
        self.ending.replace(Some(ending.clone()));
        if !self.stop.is_cancelled() {
            notify(Notice::JobEnded { id: self.id, how: ending.how });
        }
    }

    pub fn is_running(&self) -> bool {
        self.ending.borrow().is_none()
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

    /// Such as `is running`.
    pub fn state(&self) -> String {
        match &*self.ending.borrow() {
            None => "is running".into(),
            Some(ending) if ending.outcome == Outcome::Cancelled => "is stopped".into(),
            Some(ending) => format!("has ended, {}", ending.how),
        }
    }

    /// The end of what it has printed, whether or not the model has read that.
    pub fn latest_output(&self) -> String {
        self.output.borrow().latest()
    }

    /// What it has printed since the last report, and how it stands.
    pub fn report(&self, mask: &Mask) -> ToolOutput {
        let has_failed = self.ending.borrow().as_ref().is_some_and(|ending| ending.outcome == Outcome::Error);
        let outcome = if has_failed { Outcome::Error } else { Outcome::Ok };
        let mut output = ToolOutput::new(outcome, self.output.borrow_mut().take(mask));
        output.add_note(&format!("job {} {}", self.id, self.state()));
        if has_failed {
            output.add_note(&self.limits);
        }
        output
    }
}
