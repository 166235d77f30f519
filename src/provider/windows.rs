//! Context windows, as servers name them. A server may run a model with less than the catalogue says.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::model::Model;
use super::network;
use super::transport::Transport;
use crate::paths::variable;
use crate::time_limit::within;

/// Ollama's window on a machine with little video memory.
const OLLAMA_CONTEXT: u64 = 4096;
/// Ollama answers at once if it runs.
const OLLAMA_TIME_LIMIT: Duration = Duration::from_secs(2);

/// By the model's id.
#[derive(Default)]
pub struct Windows(RefCell<HashMap<String, u64>>);

impl Windows {
    /// By the server, the config or the catalogue.
    pub fn stated(&self, model: &Model) -> Option<u64> {
        let named = self.0.borrow().get(&model.name.id).copied();
        [named, model.context].into_iter().flatten().min()
    }

    /// As far as it is known without asking.
    pub fn of(&self, model: &Model) -> Option<u64> {
        let stated = self.stated(model);
        if stated.is_some() || !is_of_ollama(model) {
            return stated;
        }
        let configured = variable("OLLAMA_CONTEXT_LENGTH").and_then(|size| size.parse().ok());
        Some(configured.filter(|size| *size > 0).unwrap_or(OLLAMA_CONTEXT))
    }

    pub fn clear(&self) {
        self.0.take();
    }

    pub fn set(&self, model: &Model, size: u64) {
        self.0.borrow_mut().insert(model.name.id.clone(), size);
    }

    /// Ollama drops what does not fit and says nothing, so it is asked what window the model runs with.
    pub async fn learn(&self, model: &Model, transport: &Transport) {
        let is_known = model.context.is_some() || self.0.borrow().contains_key(&model.name.id);
        if is_known || !is_of_ollama(model) {
            return;
        }
        if let Some(size) = ask_ollama(model, transport).await {
            self.set(model, size);
        }
    }
}

fn is_of_ollama(model: &Model) -> bool {
    model.endpoint.name == "ollama"
}

async fn ask_ollama(model: &Model, transport: &Transport) -> Option<u64> {
    let url = model.endpoint.base().ok()?.join("/api/ps").ok()?;
    let request = transport.pool(&url).ok()?.get(url);
    let response = within(OLLAMA_TIME_LIMIT, request.send()).await.ok()?.ok()?;
    let running: Value = serde_json::from_slice(&network::start_of(response, OLLAMA_TIME_LIMIT).await).ok()?;
    let is_wanted = |entry: &&Value| entry["name"].as_str().map(bare_name) == Some(bare_name(&model.name.id));
    let entry = running["models"].as_array()?.iter().find(is_wanted)?;
    entry["context_length"].as_u64().filter(|size| *size > 0)
}

fn bare_name(name: &str) -> &str {
    name.trim_start_matches("ollama:").trim_end_matches(":latest")
}
