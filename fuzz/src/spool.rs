//! Spool files. They are mostly zeros, so an input holds the chunks without their padding.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::sync::LazyLock;
use std::time::Duration;

use gpuscope_journal::spool;
use gpuscope_journal::*;
use tempfile::TempPath;

use crate::Target;
use crate::consumers::consume;

const CHUNK_BYTES: usize = 64 << 10;
const MAX_CHUNKS: usize = 8;
/// Ends a chunk. No UTF-8 holds it. After the last one, the file is cut.
const SEPARATOR: u8 = 0xf7;
const END: [u8; 4] = [SEPARATOR; 4];

pub const SPOOL: Target = Target {
    name: "spool",
    run,
    seeds: || [true, false].map(|stops| pack(&sample(stops))).into(),
};

fn run(input: &[u8]) -> bool {
    static PATH: LazyLock<TempPath> =
        LazyLock::new(|| tempfile::NamedTempFile::new().unwrap().into_temp_path());
    unpack(input, &mut File::create(&*PATH).unwrap());
    let last = input
        .len()
        .is_multiple_of(5)
        .then_some(Duration::from_micros(5));
    let outcome = spool::read(&[PATH.to_path_buf()], last);
    outcome.is_ok_and(|builder| {
        let has_process = !builder.processes.is_empty();
        consume(&builder.build(), input.len());
        has_process
    })
}

fn unpack(mut input: &[u8], file: &mut File) {
    for chunks in 1..=MAX_CHUNKS {
        let Some(end) = input.windows(END.len()).position(|bytes| bytes == END) else {
            break;
        };
        file.write_all(&input[..end]).unwrap();
        let next = SeekFrom::Start((chunks * CHUNK_BYTES) as u64);
        let length = file.seek(next).unwrap();
        file.set_len(length).unwrap();
        input = &input[end + END.len()..];
    }
    file.write_all(input).unwrap();
}

fn pack(file: &[u8]) -> Vec<u8> {
    let chunks = file.chunks(CHUNK_BYTES).flat_map(|chunk| {
        let used = chunk.iter().rposition(|&byte| byte != 0);
        [&chunk[..used.map_or(0, |last| last + 1)], &END]
    });
    chunks.flatten().copied().collect()
}

fn sample(stops: bool) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::new(&Config {
        bytes: 1 << 20,
        retention: Retention::Stream,
        spool: Some(folder.path().into()),
    })
    .unwrap();
    journal.set_enabled(true);
    journal.set_option("serialize", "true");
    journal.warn("w");
    journal.set_tracer("cuda", gpuscope_trace::TracerState::Traced, "");
    journal.launches("cuda").add(5);
    journal.lose(LossCause::NoRecord, 1);
    let device = journal.device(&DeviceInfo {
        name: "GPU",
        backend: "cuda",
        key: "0",
        properties: &[("core_count", ArgValue::Int(3))],
    });
    journal.name_stream(device, 7, "s");
    journal.name_thread(1, "main");
    let [step, attention, kernel] = ["step", "attention", "gemm"].map(names::intern);
    let outer = names::child_path(PathId::ROOT, step);
    let place = Place {
        range: 2,
        path: names::child_path(outer, attention),
    };
    let (mut host, mut work) = (journal.writer(Lane::Host), journal.writer(Lane::Device));
    host.next_chunk();
    host.set_owner(&Owner {
        tid: 1,
        name: "t",
        path: PathId::ROOT,
        depth: 0,
    });
    for n in 0..2 {
        let args = [
            (step, ArgValue::Int(n as i64)),
            (kernel, ArgValue::Str("x")),
            (attention, ArgValue::Name(step)),
        ];
        let record = |kind, name, depth, id, args| HostRecord {
            kind,
            name,
            span: Span::Open(clock::ticks()),
            id,
            depth,
            flags: HostFlags::empty(),
            args,
        };
        let a = host
            .open(&record(HostKind::Scope, step, 0, 1, &args[..]))
            .unwrap();
        let b = host
            .open(&HostRecord {
                span: Span::Armed(clock::ticks()),
                ..record(HostKind::Scope, attention, 1, 2, &[])
            })
            .unwrap();
        for kind in [HostKind::Launch, HostKind::Wait, HostKind::Present] {
            let c = host.open(&record(kind, kernel, 2, 3 + n, &[])).unwrap();
            host.close(c, clock::ticks(), HostFlags::empty());
        }
        host.host(&record(HostKind::Activity, kernel, 2, 9, &[]));
        host.end_activity(9, clock::ticks());
        for kind in [WorkKind::Kernel, WorkKind::Copy] {
            work.work(&DeviceWork {
                kind,
                name: kernel,
                device,
                stream: 7,
                start_ns: clock::monotonic_ns(),
                end_ns: clock::monotonic_ns() + 100,
                correlation: 3 + n,
                recorded: place,
                launched: place,
                recording: 1,
                run: n as u32,
                ..Default::default()
            });
        }
        work.sample(device, kernel, clock::monotonic_ns(), 5);
        host.close(b, clock::ticks(), HostFlags::empty());
        host.close(a, clock::ticks(), HostFlags::empty());
    }
    if stops {
        journal.stop();
    }
    fs::read(&spool::files(folder.path()).unwrap()[0]).unwrap()
}
