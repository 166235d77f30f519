//! Reading what is longer than the screen.

use anyhow::Result;

use crate::os::paths::variable;
use crate::view::terminal::Terminal;

/// Small containers have no `less`, and the text must still be shown.
const DEFAULT_PAGER: &str = "command -v less >/dev/null && exec less -R; command -p cat";

/// `text` is styled already.
pub async fn show(text: String, terminal: &Terminal) -> Result<()> {
    let pager = variable("PAGER").unwrap_or_else(|| DEFAULT_PAGER.into());
    let terminal = terminal.clone();
    tokio::task::spawn_blocking(move || terminal.page(&pager, &text)).await?
}
