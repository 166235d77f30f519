//! The thread that waits for the disk, so that the engine's thread never does.

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;

use crate::os::files;

/// Makes all that has been written to a journal outlive a loss of power.
pub struct JournalSync {
    pub(super) file: Arc<File>,
    /// Its path, if that is new too.
    pub(super) new_path: Option<PathBuf>,
}

impl JournalSync {
    pub fn run(self) -> io::Result<()> {
        self.file.sync_data()?;
        self.new_path.map_or(Ok(()), |path| files::sync_folder_of(&path))
    }
}

type StorageTask = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Storage {
    /// Started by the first task, so that it costs a start nothing.
    tasks: OnceCell<mpsc::Sender<StorageTask>>,
}

impl Storage {
    /// Tasks run in order, whether or not anyone waits. What a task owns is dropped before its result comes.
    pub fn run<T: Send + 'static, F: FnOnce() -> io::Result<T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = io::Result<T>> + use<T, F> {
        let (sender, result) = oneshot::channel();
        // If the thread has gone, so has `sender`, and the result says that.
        self.tasks.get_or_init(start_thread).send(Box::new(move || drop(sender.send(task())))).ok();
        async { result.await.unwrap_or_else(|_| Err(io::Error::other("the storage thread has stopped"))) }
    }
}

fn start_thread() -> mpsc::Sender<StorageTask> {
    let (sender, tasks) = mpsc::channel::<StorageTask>();
    std::thread::spawn(move || {
        for task in tasks {
            task();
        }
    });
    sender
}
