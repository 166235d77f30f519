//! Carries out what was typed: one file for each family of commands.

mod again;
mod answer;
mod attach;
mod chat;
mod config;
mod context;
mod desk;
mod digressions;
mod history;
mod jobs;
mod large_message;
mod library;
mod other_viewers;
mod parallel;
mod pop;
mod prompts;
mod queue;
mod run;
mod saves;
mod shell;
mod show;
mod stack;
mod start;
mod tools;
mod undo;
mod worktree;
