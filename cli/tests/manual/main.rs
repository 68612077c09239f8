//! The manual and the command's help: every sample in them is run or checked.
#![cfg(target_os = "linux")]

mod help;
mod links;
mod pages;
mod samples;
mod stage;

use std::process::Command;

fn gpuscope() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpuscope"));
    command.env_remove("COLUMNS");
    command
}
