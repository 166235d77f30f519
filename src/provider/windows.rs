//! Context windows, as servers name them. A server may run a model with less than the catalogue says.

use std::cell::RefCell;
use std::collections::HashMap;

use super::endpoint::Endpoint;
use super::model::Model;
use super::ollama;
use super::transport::Transport;

/// By the model's id.
#[derive(Default)]
pub struct Windows(RefCell<HashMap<String, u64>>);

impl Windows {
    pub fn named_by_server(&self, model: &Model) -> Option<u64> {
        self.0.borrow().get(&model.name.id).copied()
    }

    /// By the server, the config or the catalogue.
    pub fn stated(&self, model: &Model) -> Option<u64> {
        [self.named_by_server(model), model.context].into_iter().flatten().min()
    }

    pub fn clear(&self) {
        self.0.take();
    }

    pub fn set(&self, id: &str, size: u64) {
        self.0.borrow_mut().insert(id.into(), size);
    }

    /// It is asked at each turn, since the user may have started it anew with another window.
    pub fn can_learn(model: &Model) -> bool {
        model.endpoint.is_ollama() || model.endpoint.name == "llamacpp"
    }

    pub async fn learn(&self, model: &Model, transport: &Transport) {
        let name = model.name.id.split_once(':').map_or("", |(_, name)| name);
        let endpoint = &transport.locate(&model.endpoint).await;
        let size = if endpoint.is_ollama() {
            ollama::window(transport, endpoint, name).await
        } else {
            window_of_llama_server(transport, endpoint, name).await
        };
        if let Some(size) = size.filter(|size| *size > 0) {
            self.set(&model.name.id, size);
        }
    }
}

async fn window_of_llama_server(transport: &Transport, endpoint: &Endpoint, name: &str) -> Option<u64> {
    let mut url = endpoint.beside_api(&["props"]).ok()?;
    // For a server with several models.
    url.query_pairs_mut().append_pair("model", name);
    transport.ask_for_json(url, endpoint, None).await.ok()?["default_generation_settings"]["n_ctx"].as_u64()
}
