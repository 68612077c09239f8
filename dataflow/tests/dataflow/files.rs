use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpuscope_dataflow::{Event, EventType, FileOptions, FileWriter, Tracer, TracerOptions};
use gpuscope_testkit::TIME_LIMIT;
use prost::Message;

use crate::process;

const OFTEN: Option<Duration> = Some(Duration::from_millis(1));

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    traces: Vec<GraphTrace>,
    #[prost(bytes, repeated, tag = "3")]
    configs: Vec<Vec<u8>>,
}

#[derive(Message)]
struct GraphTrace {
    #[prost(int64, tag = "2")]
    base_timestamp: i64,
    #[prost(string, repeated, tag = "3")]
    calculator_name: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    calculator_trace: Vec<CalculatorTrace>,
    #[prost(uint64, tag = "1000")]
    lost_events: u64,
}

#[derive(Message)]
struct CalculatorTrace {
    #[prost(int32, tag = "1")]
    node_id: i32,
    #[prost(int64, optional, tag = "2")]
    input_timestamp: Option<i64>,
    #[prost(int32, tag = "3")]
    event_type: i32,
    #[prost(int64, optional, tag = "4")]
    start_time: Option<i64>,
    #[prost(int64, optional, tag = "5")]
    finish_time: Option<i64>,
}

fn file(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("graph_{index}.binarypb"))
}

fn read(folder: &Path, index: usize) -> Profile {
    let bytes = fs::read(file(folder, index)).unwrap_or_default();
    Profile::decode(&*bytes).unwrap_or_default()
}

fn timestamps(profile: &Profile) -> Vec<Vec<i64>> {
    let of = |trace: &GraphTrace| {
        let records = trace.calculator_trace.iter();
        let relative = records.filter_map(|record| record.input_timestamp);
        relative.map(|value| value + trace.base_timestamp).collect()
    };
    profile.traces.iter().map(of).collect()
}

fn wait_for(folder: &Path, index: usize, timestamp: i64) {
    let start = Instant::now();
    while !timestamps(&read(folder, index))
        .concat()
        .contains(&timestamp)
    {
        assert!(start.elapsed() < TIME_LIMIT, "{timestamp} never came");
        thread::sleep(Duration::from_millis(2));
    }
}

fn options(folder: &Path) -> FileOptions {
    FileOptions::new(folder.join("graph_"))
}

#[test]
fn two_files_of_ten_messages_take_turns_and_empty_intervals_are_skipped() {
    let (folder, tracer) = (tempfile::tempdir().unwrap(), Tracer::default());
    let (folder, node) = (folder.path(), tracer.node("first"));
    let writer = FileWriter::start(&tracer, options(folder).interval(OFTEN)).unwrap();
    for number in 0..23 {
        if number == 22 {
            tracer.node("late");
        }
        // Each is older than the message before it, and must be written all the same.
        tracer.log(process(-number, number).node(node));
        wait_for(folder, number as usize / 10 % 2, number);
    }
    assert_eq!(writer.finish().unwrap(), 0);

    let (newer, older) = (read(folder, 0), read(folder, 1));
    assert_eq!(timestamps(&newer), [[20], [21], [22]]);
    assert_eq!(
        timestamps(&older),
        Vec::from_iter((10..20).map(|number| [number]))
    );
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
    let names = newer
        .traces
        .iter()
        .map(|trace| trace.calculator_name.join(" "));
    assert_eq!(Vec::from_iter(names), ["first", "", "first late"]);
    assert_eq!([newer.configs.len(), older.configs.len()], [1, 1]);
}

#[test]
fn with_no_interval_all_is_written_at_the_end_as_tasks_or_events() {
    for (instant_events, expected) in [
        (false, &[(-1, 11, Some(0), Some(5))][..]),
        (true, &[(-1, 11, Some(0), None), (-1, 11, None, Some(5))]),
    ] {
        let (folder, tracer) = (tempfile::tempdir().unwrap(), Tracer::default());
        let options = options(folder.path())
            .interval(None)
            .instant_events(instant_events);
        let writer = FileWriter::start(&tracer, options).unwrap();
        tracer.log(Event::start(EventType::GPU_TASK).at(10));
        thread::sleep(Duration::from_millis(600));
        assert!(read(folder.path(), 0).traces.is_empty());
        tracer.log(Event::finish(EventType::GPU_TASK).at(15));
        drop(writer);
        let profile = read(folder.path(), 0);
        let records = profile.traces[0].calculator_trace.iter();
        let records = records.map(|it| (it.node_id, it.event_type, it.start_time, it.finish_time));
        assert_eq!(Vec::from_iter(records), expected);
    }
}

#[test]
fn the_margin_holds_recent_events_back_and_a_zero_interval_is_half_a_second() {
    let (folder, tracer) = (tempfile::tempdir().unwrap(), Tracer::default());
    let (folder, hour) = (folder.path(), Duration::from_secs(3600));
    tracer.log(process(tracer.now_us(), 1));
    tracer.log(process(tracer.now_us() - 2 * hour.as_micros() as i64, 2));
    let options = options(folder).interval(Some(Duration::ZERO)).margin(hour);
    let start = Instant::now();
    let writer = FileWriter::start(&tracer, options).unwrap();
    wait_for(folder, 0, 2);
    assert!(start.elapsed() >= Duration::from_millis(500));
    writer.finish().unwrap();
    assert_eq!(timestamps(&read(folder, 0)), [[2], [1]]);
}

#[test]
fn every_event_is_written_once_or_counted_in_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let tracer = Tracer::new(TracerOptions::default().capacity(100));
    let log = |numbers: std::ops::Range<i64>| numbers.for_each(|n| tracer.log(process(n, n)));
    log(0..150);
    let options = options(folder.path())
        .interval(OFTEN)
        .intervals_per_file(u32::MAX);
    let writer = FileWriter::start(&tracer, options).unwrap();
    thread::scope(|threads| {
        threads.spawn(|| log(150..20_000));
        log(20_000..40_000);
    });
    let lost = writer.finish().unwrap();

    let profile = read(folder.path(), 0);
    let mut written = timestamps(&profile).concat();
    assert!(lost >= 50);
    assert_eq!(written.len() as u64 + lost, 40_000);
    assert_eq!(
        profile
            .traces
            .iter()
            .map(|trace| trace.lost_events)
            .sum::<u64>(),
        lost
    );
    written.sort_unstable();
    assert!(written.is_sorted_by(|a, b| a < b));
}

#[test]
fn a_file_that_cannot_be_made_is_named_at_the_start_or_at_the_finish() {
    let (folder, tracer) = (tempfile::tempdir().unwrap(), Tracer::default());
    let folder = folder.path();
    let error = FileWriter::start(&tracer, options(&folder.join("missing"))).unwrap_err();
    assert!(error.to_string().contains("graph_0.binarypb"), "{error}");

    fs::create_dir(file(folder, 1)).unwrap();
    let options = options(folder)
        .interval(OFTEN)
        .intervals_per_file(1)
        .files(3);
    let writer = FileWriter::start(&tracer, options).unwrap();
    tracer.log(process(1, 1));
    wait_for(folder, 0, 1);
    tracer.log(process(2, 2));
    let error = writer.finish().unwrap_err();
    assert!(error.to_string().contains("graph_1.binarypb"), "{error}");
}
