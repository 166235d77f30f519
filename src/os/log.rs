//! `DIGRESS_LOG=FILE`: what digress does, for whoever hunts a fault. It holds no keys and no message text.

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::os::files;
use crate::os::paths::variable;

/// For `DIGRESS_LOG=1`, and for a level such as `debug`, which is no file's name.
const WORDS_FOR_STANDARD_ERROR: [&str; 7] = ["1", "-", "true", "trace", "debug", "info", "stderr"];

pub fn start() -> Result<()> {
    let Some(wanted) = variable("DIGRESS_LOG") else { return Ok(()) };
    let file = if WORDS_FOR_STANDARD_ERROR.contains(&wanted.as_str()) {
        rustix::io::dup(std::io::stderr())?.into()
    } else {
        let opened = files::private().append(true).create(true).open(&wanted);
        opened.with_context(|| format!("DIGRESS_LOG: cannot write {wanted}"))?
    };
    // Libraries log what they send and receive.
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::TRACE);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::sync::Arc::new(file));
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(only_ours))?)
}
