//! What the command says when it cannot do as asked.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use gpuscope_testkit::run;

use crate::support::{gpuscope, kernels, save};

#[track_caller]
fn refused(command: &mut Command, file: &Path, cause: &str) {
    let finished = run(command);
    assert_eq!(finished.status.code(), Some(2), "{finished}");
    assert_eq!(
        (finished.stdout.len(), finished.stderr.lines().count()),
        (0, 1),
        "{finished}"
    );
    let (_, rest) = finished
        .stderr
        .split_once(file.to_str().unwrap())
        .expect("the file's name");
    assert!(rest.contains(cause), "{finished}");
}

#[test]
fn a_bad_file_gets_one_line_with_its_name_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.xplane.pb");
    refused(&mut gpuscope("report", &file), &file, "No such file");

    let whole = fs::read(save(kernels([("gemm", 5); 100]), file.clone())).unwrap();
    let cases: [(&[u8], _); 3] = [
        (b"", "empty"),
        (&whole[..whole.len() / 2], "cut"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not "),
    ];
    for (content, cause) in cases {
        fs::write(&file, content).unwrap();
        refused(&mut gpuscope("report", &file), &file, cause);
    }
}

#[test]
fn an_unwritable_output_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = save(kernels([("gemm", 5)]), folder.path().join("run"));
    let out = folder.path().join("no/such/folder/report.txt");
    refused(
        gpuscope("report", &file).arg("-o").arg(&out),
        &out,
        "cannot write",
    );
}

#[test]
fn an_input_is_not_overwritten_and_a_dash_is_stdout() {
    let folder = tempfile::tempdir().unwrap();
    let file = save(kernels([("gemm", 5)]), folder.path().join("run.json"));
    for command in ["report", "convert"] {
        refused(
            gpuscope(command, &file).arg("-o").arg(&file),
            &file,
            "is an input",
        );
    }
    let finished = run(gpuscope("report", &file)
        .args(["-o", "-"])
        .current_dir(&folder));
    assert!(finished.success().stdout.contains("gemm"));
}

#[test]
fn a_trace_in_an_input_folder_is_not_overwritten_but_an_earlier_report_is() {
    let folder = tempfile::tempdir().unwrap();
    let rank = save(kernels([("gemm", 5)]), folder.path().join("0.xplane.pb"));
    let into = |command, out: &Path| {
        let mut command = gpuscope(command, folder.path());
        command.arg("-o").arg(out);
        command
    };
    for command in ["report", "convert"] {
        refused(&mut into(command, &rank), &rank, "is an input");
    }
    for _ in 0..2 {
        run(&mut into("report", &folder.path().join("report.txt"))).success();
    }
    // Named by itself, an XSpace may be rewritten in place.
    run(gpuscope("convert", &rank).arg("-o").arg(&rank)).success();
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = tempfile::tempdir().unwrap();
    let names = Vec::from_iter((0..500).map(|number| format!("kernel_{number}")));
    let trace = kernels(names.iter().map(|name| (name.as_str(), 5)));
    let file = save(trace, folder.path().join("run"));
    for format in ["text", "json", "csv", "markdown"] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = gpuscope("report", &file);
        command
            .args(["--format", format])
            .stdout(closed)
            .stderr(Stdio::piped());
        let output = command.output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{format}: {output:?}"
        );
    }
}
