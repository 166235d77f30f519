//! The in-process model. It runs on a thread of its own, so the prompt never waits for it.

mod convert;
mod hub;
mod llama;
mod matrix;
mod models;
mod template;
mod worker;

pub use hub::Refused;
pub use models::Local;
