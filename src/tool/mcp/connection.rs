//! The protocol's session with one server, and what the server may ask of us.

// Roots are deprecated in the newest version of the protocol, and most servers speak an older one.
#![allow(deprecated)]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use reqwest::Url;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientConfig, ClientRequest, ListRootsResult,
    ProtocolVersion, Root,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions,
    RequestContext, RoleClient, RunningService,
};
use rmcp::transport::IntoTransport;
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransport, StreamableHttpClientTransportConfig};
use rmcp::{ClientHandler, ErrorData};
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::program::{Program, StderrTail};
use crate::config::{Config, McpConfig};
use crate::os::environment::Environment;
use crate::provider::http_client;

#[derive(Clone, Copy)]
pub enum Handshake {
    Initialize,
    /// For a server that speaks only the versions without `initialize`.
    Discover,
}

pub struct McpClient {
    roots: Vec<PathBuf>,
    lists_have_changed: Arc<AtomicBool>,
}

impl ClientHandler for McpClient {
    fn get_info(&self) -> ClientConfig {
        let capabilities = if self.roots.is_empty() { json!({}) } else { json!({"roots": {}}) };
        let own = json!({"name": "digress", "version": env!("CARGO_PKG_VERSION")});
        let info = json!({"protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE, "capabilities": capabilities, "clientInfo": own});
        serde_json::from_value(info).expect("it has the protocol's shape")
    }

    async fn list_roots(&self, _: RequestContext<RoleClient>) -> Result<ListRootsResult, ErrorData> {
        let addresses = self.roots.iter().filter_map(|folder| Url::from_file_path(folder).ok());
        Ok(ListRootsResult::new(addresses.map(Root::new).collect()))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_have_changed.store(true, Ordering::Relaxed);
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_have_changed.store(true, Ordering::Relaxed);
    }
}

/// Dropping it closes the server's input, and then ends its program.
pub struct McpConnection {
    pub service: RunningService<RoleClient, McpClient>,
    _program: Option<Program>,
    pub last_words: StderrTail,
    /// What the server has said of itself.
    pub info: Value,
    handshake: Handshake,
}

/// Whether the server is there, and may want the other handshake.
pub fn was_refused(error: &anyhow::Error) -> bool {
    use ClientInitializeError::*;
    matches!(error.downcast_ref(), Some(JsonRpcError(_) | NoCompatibleProtocolVersion { .. } | TransportError { .. }))
}

/// The protocol's wire shapes change less often than the library's types.
pub fn as_json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).unwrap_or_default()
}

impl McpConnection {
    pub async fn over<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        roots: Vec<PathBuf>,
        handshake: Handshake,
    ) -> Result<Self> {
        let lifecycle = match handshake {
            Handshake::Initialize => ClientLifecycleMode::Initialize,
            Handshake::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
        };
        let service =
            McpClient { roots, lists_have_changed: Arc::default() }.serve_with_lifecycle(transport, lifecycle).await?;
        let info = as_json(&service.peer_info());
        let connection = Self { service, _program: None, last_words: StderrTail::default(), info, handshake };
        if let Handshake::Discover = handshake {
            connection.subscribe_to_changes();
        }
        Ok(connection)
    }

    pub fn of_program(self, program: Program, last_words: StderrTail) -> Self {
        Self { _program: Some(program), last_words, ..self }
    }

    /// A server elsewhere is told of no folder.
    pub async fn to_address(
        settings: &McpConfig,
        config: &Config,
        environment: &Environment,
        handshake: Handshake,
    ) -> Result<Self> {
        let url = Url::parse(settings.url.as_deref().unwrap_or_default()).context("its url")?;
        let mut options = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(variable) = &settings.auth_env {
            let token = environment.text(variable).with_context(|| format!("{variable} is not set"))?;
            options = options.auth_header(token);
        }
        for (name, value) in &settings.headers {
            let header = name.parse().ok().zip(value.parse().ok());
            options.custom_headers.extend([header.with_context(|| format!("its header {name} cannot be sent"))?]);
        }
        let transport = StreamableHttpClientTransport::with_client(http_client(&url, false, config).build()?, options);
        Self::over(transport, Vec::new(), handshake).await
    }

    /// Without `initialize`, a server tells of changes only if it is asked to.
    fn subscribe_to_changes(&self) {
        let can_tell = |list: &str| self.info["capabilities"][list]["listChanged"] == true;
        if !can_tell("tools") && !can_tell("prompts") {
            return;
        }
        let wanted = json!({"toolsListChanged": can_tell("tools"), "promptsListChanged": can_tell("prompts")});
        let peer = self.service.peer().clone();
        let have_changed = self.service.service().lists_have_changed.clone();
        tokio::task::spawn_local(async move {
            let mut changes = peer.listen(serde_json::from_value(wanted)?).await?;
            while changes.next().await?.is_some() {
                have_changed.store(true, Ordering::Relaxed);
            }
            anyhow::Ok(())
        });
    }

    pub fn lists_have_changed(&self) -> &AtomicBool {
        &self.service.service().lists_have_changed
    }

    /// If the caller stops waiting, the server is told.
    pub async fn call_tool(&self, call: CallToolRequestParams) -> Result<Value> {
        if let Handshake::Discover = self.handshake {
            // It can take several rounds, which the library sees to.
            return Ok(as_json(&self.service.call_tool(call).await?));
        }
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(call));
        let sent = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        let cancellation: CancelledNotificationParam = serde_json::from_value(json!({"requestId": sent.id}))?;
        let peer = self.service.peer().clone();
        let is_abandoned = CancellationToken::new();
        let abandons = is_abandoned.clone().drop_guard();
        let teller = tokio::task::spawn_local(async move {
            is_abandoned.cancelled().await;
            peer.notify_cancelled(cancellation).await
        });
        let answer = sent.await_response().await;
        abandons.disarm();
        teller.abort();
        Ok(as_json(&answer?))
    }
}
