//! NVTX from C and Python.

use gpuscope::Report;
use gpuscope_testkit::drivers::Driver;
use gpuscope_testkit::nvtx::fixture;
use gpuscope_testkit::{outline, repository, run, tools};
use gpuscope_trace::TraceData;

use crate::support::{Bench, numbers, plugin, scenarios};

#[test]
fn every_form_of_call_arrives_from_threads_and_shared_objects() {
    let bench = Bench::new();
    let finished = bench
        .run("", &[scenarios(), "api", plugin().to_str().unwrap()])
        .success();
    assert_eq!(finished.stdout, "levels 0 1 1\nunmatched 1\n");
    let trace = bench.trace();
    let expected = [
        "outer",
        "outer/wide 世",
        "outer/bad \u{fffd} byte",
        "outer/(unnamed)",
        r#"outer/Instant:mark k="v""#,
        "outer/Instant:wide mark",
        "outer/Instant:paid payload=Float(1.5)",
        r#"outer/registered step=Int(4) domain="library""#,
        "outer/registered/crossing",
        "outer/crossing scope_continued=Bool(true)",
        "outer/crossing/Instant:still crossing",
        r#"outer/Activity:wide registered domain="library""#,
        "outer/Activity:handed over",
        "outer/in plugin",
        "on worker",
    ];
    assert_eq!(outline(&trace), expected);
    let data = TraceData::of(&trace);
    assert_eq!(
        data.threads
            .iter()
            .map(|thread| &*thread.name)
            .collect::<Vec<_>>(),
        ["main", "wörker"]
    );
    assert!(!data.partial && data.losses.iter().next().is_none());
}

#[test]
fn names_that_pytorch_makes_unique_cost_one_name() {
    let bench = Bench::new();
    bench.run("", &[scenarios(), "unique", "20000"]).success();
    let trace = bench.trace();
    assert!(numbers(&trace, "aten::mm").into_iter().eq(0..20_000));
    assert_eq!(Report::new(&trace).scopes.len(), 1);
}

#[test]
fn a_reused_buffer_gives_each_name_and_each_refused_name_counts_once() {
    let bench = Bench::new();
    bench
        .run("--device-level 0", &[scenarios(), "crowd"])
        .success();
    let trace = bench.trace();
    let expected = [["a", "ab", "a"], ["(too many names)"; 3]].concat();
    assert_eq!(outline(&trace), expected);
    let losses = Vec::from_iter(TraceData::of(&trace).losses.iter());
    assert_eq!(losses, [("name_table_full", 3)]);
}

#[test]
fn python_ranges_arrive_from_forked_and_spawned_workers() {
    for method in ["fork", "spawn"] {
        let bench = Bench::new();
        let python = tools::CLIENTS.dir().join("bin/python");
        bench
            .run("", &[python, fixture("ranges.py"), method.into()])
            .success();
        let trace = bench.trace();
        let expected = [
            "step step=Int(1)",
            "step/Activity:setup",
            r#"worker 0 domain="pool""#,
            "worker 0/Instant:busy",
            r#"worker 1 domain="pool""#,
            "worker 1/Instant:busy",
        ];
        assert_eq!(outline(&trace), expected, "{method}");
        let processes = &TraceData::of(&trace).processes;
        assert_eq!(
            (processes.len(), &*processes[0].name),
            (3, "python ranges.py")
        );
    }
}

#[test]
fn python_ranges_own_the_dispatches_of_wgpu() {
    let bench = Bench::new();
    let python = tools::CLIENTS.dir().join("bin/python");
    let program = [
        python,
        fixture("around_wgpu.py"),
        repository().join("tests/clients/wgpu_compute.py"),
    ];
    let finished = run(bench
        .record("--strict", &program)
        .envs(Driver::Lavapipe.env()))
    .success();
    assert_eq!(finished.stdout, "checksum 58a73971\n");
    let report = Report::new(&bench.trace());
    let rows: Vec<_> = report
        .scopes
        .iter()
        .map(|row| (row.path.names().join("/"), row.kernels))
        .collect();
    assert_eq!(
        rows,
        [("client".to_owned(), 20), ("client/encode".to_owned(), 20)]
    );
    assert_eq!(
        (report.totals.kernels, report.totals.unattributed_kernels),
        (20, 0)
    );
}
