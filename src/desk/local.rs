//! The desks of this machine: joining, asking and stopping them.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;

use super::address::{DeskAddress, Holder};
use super::greeting::{Hello, VERSION, Welcome, Wish};
use super::link::Link;
use super::process;
pub use super::process::Started;
use crate::os::paths::Paths;
use crate::os::time_limit::within;
use crate::protocol::{DeskStatus, JoinOptions};

/// A desk that opens a very long session answers nobody meanwhile.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// Its commands get time to end.
const TIME_TO_STOP: Duration = Duration::from_secs(30);
/// A list does not wait long for one desk.
const TIME_FOR_STATUS: Duration = Duration::from_millis(500);
/// Between two looks at a desk that is starting or stopping.
const PAUSE: Duration = Duration::from_millis(5);

/// `None` if no process listens there, or if it has just stopped.
async fn greet(address: &DeskAddress, wish: Wish, limit: Duration) -> Result<Option<(Link, Welcome)>> {
    let stream = match address.connect().await {
        Ok(stream) => stream,
        Err(error) if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind()) => return Ok(None),
        Err(error) => return Err(error).context("its socket cannot be reached"),
    };
    let (mut link, process) = Link::of_socket(stream);
    let greeted = within(limit, async {
        // A process that has just ended cannot be checked, and is told nothing but this.
        link.writer.send(&Hello { version: VERSION.into(), wish }).await.ok()?;
        link.reader.line().await.ok()?
    });
    let Ok(line) = greeted.await else {
        let process = process?.map_or(String::new(), |id| format!(" ({id})"));
        bail!("its process{process} does not answer; if you kill it, all that it has acknowledged is kept");
    };
    let Some(line) = line else { return Ok(None) };
    if let Err(error) = process {
        return if address.holder().is_some() { Err(error) } else { Ok(None) };
    }
    Ok(Some((link, crate::format::json_line::parse(&line).context("its greeting cannot be read")?)))
}

/// Starts the desk if need be. The link is ready for an entry.
pub async fn reach(paths: &Paths, name: &str, options: &JoinOptions) -> Result<(Link, DeskStatus)> {
    reach_address(&DeskAddress::of(paths, name), name, options)
        .await
        .with_context(|| format!("cannot join desk {name}"))
}

async fn reach_address(address: &DeskAddress, name: &str, options: &JoinOptions) -> Result<(Link, DeskStatus)> {
    let deadline = Instant::now() + TIME_TO_STOP;
    let mut has_replaced = false;
    loop {
        ensure!(Instant::now() < deadline, "a process holds its lock, and does not listen");
        match (greet(address, Wish::Join, TIME_TO_ANSWER).await?, address.holder()) {
            (Some((_, welcome)), _) if welcome.version != VERSION => {
                ensure!(!has_replaced, "the installed digress is now {}; start it again", welcome.version);
                stop_other_version(address, name).await?;
                has_replaced = true;
            }
            (Some((_, Welcome { refusal: Some(cause), .. })), _) => bail!(cause),
            (Some((link, welcome)), _) => return Ok((link, welcome.status)),
            (None, Some(Holder::Terminal)) => bail!(IN_TERMINAL),
            (None, Some(Holder::OwnProcess)) => tokio::time::sleep(PAUSE).await,
            (None, None) => process::start(name, options).await?,
        }
    }
}

const IN_TERMINAL: &str = "it is open in a terminal that was started without --desk; quit digress there first";

/// No turn is ever ended for an upgrade.
async fn stop_other_version(address: &DeskAddress, name: &str) -> Result<()> {
    match greet(address, Wish::StopIfIdle, TIME_TO_STOP).await? {
        Some((_, Welcome { version, refusal: Some(cause), .. })) => bail!(
            "it runs digress {version}, this is {VERSION}, and {cause}. Try again when it is idle, or end its work \
             with `digress desk stop {}`",
            shlex::try_quote(name).unwrap_or_default()
        ),
        _ => Ok(()),
    }
}

/// Returns whether it was running.
pub async fn stop(paths: &Paths, name: &str) -> Result<bool> {
    let address = DeskAddress::of(paths, name);
    let deadline = Instant::now() + TIME_TO_STOP;
    let stopped = async {
        loop {
            ensure!(Instant::now() < deadline, "a process holds its lock, and does not listen");
            match (greet(&address, Wish::Stop, TIME_TO_STOP).await?, address.holder()) {
                (Some((_, welcome)), _) => return welcome.refusal.map_or(Ok(true), |cause| Err(anyhow!(cause))),
                (None, Some(Holder::Terminal)) => bail!(IN_TERMINAL),
                (None, Some(Holder::OwnProcess)) => tokio::time::sleep(PAUSE).await,
                (None, None) => return Ok(false),
            }
        }
    };
    stopped.await.with_context(|| format!("desk {name}"))
}

/// Of every project, by name. One that does not answer is left out.
pub async fn running(paths: &Paths) -> Vec<DeskStatus> {
    let status = async |address: DeskAddress| {
        let (_, welcome) = greet(&address, Wish::Status, TIME_FOR_STATUS).await.ok()??;
        welcome.refusal.is_none().then_some(welcome.status)
    };
    let mut desks: Vec<_> =
        join_all(DeskAddress::all(paths).into_iter().map(status)).await.into_iter().flatten().collect();
    desks.sort_by(|one, other| one.name.cmp(&other.name));
    desks
}
