//! The full-screen views. Each ends in a command that could have been typed.

mod details;
mod full_screen;
mod list_keys;
pub mod models;
pub mod pager;
pub mod picker;
mod picker_model;
mod picker_rows;
pub mod tree;
mod widgets;
