//! A folder that has the files and programs that the samples speak of.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuscope_testkit::drivers::Driver;
use gpuscope_testkit::{Finished, repository, run};
use tempfile::TempDir;

use crate::gpuscope;

pub struct Stage(TempDir);

fn script(name: &str) -> PathBuf {
    repository().join("cli/tests/manual").join(name)
}

impl Stage {
    pub fn new() -> Self {
        let stage = Self(tempfile::tempdir().unwrap());
        run(bash(stage.0.path()).arg(script("set_stage.sh"))).success();
        stage
    }

    /// Runs `code` in a fresh copy of the folder.
    pub fn bash(&self, code: &str) -> Finished {
        let copy = tempfile::tempdir().unwrap();
        let mut cp = Command::new("cp");
        run(cp.arg("-a").arg(self.0.path().join(".")).arg(copy.path())).success();
        let prelude = fs::read_to_string(script("prelude.sh")).unwrap();
        run(bash(&copy.path().join("app")).arg("-c").arg(prelude + code))
    }
}

fn bash(folder: &Path) -> Command {
    let mut bash = Command::new("bash");
    bash.current_dir(folder).envs(Driver::Lavapipe.env());
    bash.env("GPUSCOPE", gpuscope().get_program());
    bash.env("CARGO", env!("CARGO"));
    bash.env("CHECKOUT", repository());
    bash
}
