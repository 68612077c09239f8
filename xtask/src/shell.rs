//! Running other programs from the root of the checkout.

use std::env;
use std::ffi::OsStr;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};
use gpuscope_testkit::repository;

/// Whether a task whose only argument is `flag` was given it.
pub fn has_flag(arguments: &[String], flag: &str) -> Result<bool> {
    ensure!(
        arguments.is_empty() || arguments == [flag],
        "the only argument is {flag}"
    );
    Ok(!arguments.is_empty())
}

/// A command that starts in the root of the checkout.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(repository());
    command
}

/// The cargo that started this task, with `arguments` split at spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(arguments.split(' '));
    cargo
}

/// Shows the command and runs it. Anything but exit status 0 is an error.
pub fn run(command: &mut Command) -> Result<()> {
    announce(command);
    let status = command.status().with_context(|| cannot_start(command))?;
    check(command, status)
}

/// What the command prints on stdout. Anything but exit status 0 is an error.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| cannot_start(command))?;
    check(command, output.status)?;
    Ok(String::from_utf8(output.stdout)?)
}

/// Whether the program exists and exits with 0, printing nothing either way.
pub fn succeeds(program: &str, arguments: &[&str]) -> bool {
    let output = command(program).args(arguments).output();
    output.is_ok_and(|output| output.status.success())
}

/// Whether a program of this name is on the `PATH`.
pub fn on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

/// Shows a command that is about to run.
pub fn announce(command: &Command) {
    eprintln!("$ {}", words(command));
}

fn check(command: &Command, status: ExitStatus) -> Result<()> {
    ensure!(status.success(), "`{}` ended with {status}", words(command));
    Ok(())
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

fn words(command: &Command) -> String {
    let program = std::path::Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    Vec::from_iter(words.map(OsStr::to_string_lossy)).join(" ")
}
