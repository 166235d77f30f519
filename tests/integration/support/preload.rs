//! The libraries of tests/preload, built when they are first needed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Home, source};

/// Returns the value for LD_PRELOAD.
pub fn build_library(name: &str) -> String {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}.so", std::process::id()));
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols", "-Dwarnings", "-o"]).arg(&library);
    assert!(rustc.arg(source(&format!("tests/preload/{name}.rs"))).status().unwrap().success());
    library.display().to_string()
}

/// The time of day as digress sees it.
#[derive(Clone)]
pub struct Clock(PathBuf);

impl Clock {
    pub fn of(home: &mut Home) -> Self {
        static LIBRARY: LazyLock<String> = LazyLock::new(|| build_library("move_clock"));
        let path = home.outside("clock");
        home.variables.push(("LD_PRELOAD", LIBRARY.clone()));
        home.variables.push(("CLOCK_AHEAD", path.display().to_string()));
        Self(path)
    }

    pub fn set_ahead(&self, seconds: u64) {
        let next = self.0.with_extension("next");
        std::fs::write(&next, seconds.to_string()).and_then(|()| std::fs::rename(next, &self.0)).unwrap();
    }
}
