//! The full-screen views. Each ends in a command that could have been typed.

mod details;
mod full_screen;
pub mod picker;
mod picker_model;
mod picker_rows;
pub mod tree;
mod widgets;
