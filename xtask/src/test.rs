//! `cargo xtask test`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};
use gpuscope_testkit::{drivers, tools};

use crate::{needs, packages, shell};

const CARGO_TEST: &str = "test --locked --workspace --all-features --no-fail-fast";
const NEW_LAVAPIPE_TESTS: &str = "newer::";

pub fn run(arguments: &[String]) -> Result<()> {
    packages::provide(needs::TEST)?;
    let has_conda = shell::on_path("micromamba");
    thread::scope(|threads| {
        let fetches: Vec<_> = tools::PREFETCHED
            .iter()
            .chain(has_conda.then_some(&tools::NEW_LAVAPIPE))
            .map(|tool| threads.spawn(|| tool.fetch()))
            .collect();
        shell::run(shell::cargo(CARGO_TEST).arg("--no-run"))?;
        for fetch in fetches {
            fetch.join().expect("fetching does not panic")?;
        }
        anyhow::Ok(())
    })?;
    let mut cargo = shell::cargo(CARGO_TEST);
    cargo.arg("--").args(arguments);
    if has_conda {
        return run_and_count(&mut cargo);
    }
    cargo.env(drivers::WITHOUT_NEW_LAVAPIPE, "1");
    let outcome = run_and_count(cargo.args(["--skip", NEW_LAVAPIPE_TESTS]));
    eprintln!(
        "Left out the recent lavapipe, and the tests `{NEW_LAVAPIPE_TESTS}` that need it: fetching \
         it takes micromamba (https://mamba.readthedocs.io)."
    );
    outcome
}

/// Passes the tests' output on, and ends with the totals over all test binaries.
pub fn run_and_count(cargo: &mut Command) -> Result<()> {
    shell::announce(cargo);
    let mut child = cargo.stdout(Stdio::piped()).spawn()?;
    let mut totals = Totals::default();
    for line in BufReader::new(child.stdout.take().context("no stdout")?).split(b'\n') {
        let line = line?;
        let line = String::from_utf8_lossy(&line);
        println!("{line}");
        totals.add(&line);
    }
    let status = child.wait()?;
    let Totals {
        passed,
        failed,
        ignored,
    } = totals;
    println!("{passed} passed, {failed} failed, {ignored} skipped");
    ensure!(status.success(), "some tests failed");
    ensure!(passed > 0, "no test ran");
    Ok(())
}

#[derive(Debug, Default, PartialEq)]
struct Totals {
    passed: u64,
    failed: u64,
    ignored: u64,
}

impl Totals {
    /// Adds `line` if it is a test binary's closing line.
    fn add(&mut self, line: &str) {
        let Some(result) = line.strip_prefix("test result: ") else {
            return;
        };
        let words: Vec<_> = result.split(' ').collect();
        for pair in words.windows(2) {
            let total = match pair[1] {
                "passed;" => &mut self.passed,
                "failed;" => &mut self.failed,
                "ignored;" => &mut self.ignored,
                _ => continue,
            };
            *total += pair[0].parse().unwrap_or(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closing_lines_add_up() {
        let mut totals = Totals::default();
        totals.add("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 9 filtered out");
        totals.add("a test printed that 5 passed; it is not counted");
        totals.add("test result: FAILED. 10 passed; 2 failed; 0 ignored; 0 measured");
        let expected = Totals {
            passed: 13,
            failed: 2,
            ignored: 1,
        };
        assert_eq!(totals, expected);
    }
}
