//! The time and memory that a program uses.

use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::time::ClockId;

use crate::programs::{numbers, sibling, wrapped};

/// The most memory that this process has had resident, in MiB.
pub fn peak_memory_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = line.and_then(|line| line.split_whitespace().next()?.parse::<f64>().ok());
    kib.expect("a figure") / 1024.0
}

/// The processor time of all this process's threads so far.
pub fn processor_ns() -> f64 {
    let time = ClockId::CLOCK_PROCESS_CPUTIME_ID.now().expect("a clock");
    std::time::Duration::from(time).as_nanos() as f64
}

/// The wall time and peak memory of the second of two runs of `command`. The first is a
/// [rehearsal](crate::scopes::rehearse).
pub fn seconds_and_mib(command: &Command) -> [f64; 2] {
    // A child's peak starts from its parent's, so the parent has to be a small one.
    let mut parent = sibling("bench");
    parent.arg("usage-child");
    let mut parent = wrapped(parent, command);
    numbers::<2>(&mut parent);
    numbers(&mut parent)
}

pub fn child(words: &[String]) {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdout(Stdio::null());
    let start = Instant::now();
    assert!(command.status().expect("the program starts").success());
    let seconds = start.elapsed().as_secs_f64();
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("its usage");
    println!("{seconds} {}", usage.max_rss() as f64 / 1024.0);
}
