//! Reaching an MCP server: a program of our own starting, or an address.

use std::cell::RefCell;
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;

use anyhow::{Context, Result};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;

use crate::config::{Config, McpConfig};
use crate::environment::Environment;
use crate::provider::http_client;
use crate::session::one_line;
use crate::tool::process::{self, PROXIES, ProcessGroup};

/// In bytes, so that a server which never ends a line cannot fill the memory.
const LONGEST_READ_LINE: u64 = 4096;
/// In characters, to fit into an error message.
const LONGEST_QUOTED_LINE: usize = 200;

/// A server's error output would tear the screen, but its last line explains a failure to start.
pub type LastErrorLine = Rc<RefCell<Option<String>>>;

/// Dropping it ends the server's program.
pub struct Connection {
    pub service: RunningService<RoleClient, ()>,
    _processes: Option<ProcessGroup>,
}

impl Connection {
    pub async fn to_program(
        program: &str,
        settings: &McpConfig,
        folder: &Path,
        environment: &Environment,
        last_error_line: LastErrorLine,
    ) -> Result<Self> {
        let mut child = process::command(program, environment, PROXIES)
            .current_dir(folder)
            .args(&settings.args)
            .envs(&settings.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {program}"))?;
        let processes = ProcessGroup::of(&child);
        let input = child.stdin.take().context("it has no pipes")?;
        let output = child.stdout.take().context("it has no pipes")?;
        let errors = child.stderr.take().context("it has no pipes")?;
        tokio::task::spawn_local(async move { tokio::join!(keep_last_line(errors, last_error_line), child.wait()) });
        let service = ().serve_with_lifecycle((output, input), lifecycle()).await?;
        Ok(Self { service, _processes: Some(processes) })
    }

    pub async fn to_address(settings: &McpConfig, config: &Config, environment: &Environment) -> Result<Self> {
        let url = reqwest::Url::parse(settings.url.as_deref().unwrap_or_default()).context("its url")?;
        let mut options = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(variable) = &settings.auth_env {
            let token = environment.text(variable).with_context(|| format!("{variable} is not set"))?;
            options = options.auth_header(token);
        }
        let transport = StreamableHttpClientTransport::with_client(http_client(&url, false, config).build()?, options);
        let service = ().serve_with_lifecycle(transport, lifecycle()).await?;
        Ok(Self { service, _processes: None })
    }
}

fn lifecycle() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

async fn keep_last_line(errors: ChildStderr, last_line: LastErrorLine) {
    let mut errors = BufReader::new(errors);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut errors).take(LONGEST_READ_LINE).read_until(b'\n', &mut line).await {
        if !line.trim_ascii().is_empty() {
            last_line.replace(Some(one_line(&String::from_utf8_lossy(&line), LONGEST_QUOTED_LINE)));
        }
        line.clear();
    }
}
