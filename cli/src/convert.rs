//! `gpuscope convert`.

use std::io::{self, BufWriter, Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, ensure};
use clap::ValueEnum;
use flate2::Compression;
use flate2::write::GzEncoder;
use gpuscope::step_stats::StepStats;
use gpuscope::{dataflow, fixed};
use gpuscope_analysis::{Inherit, ReportOptions, resolve};
use gpuscope_formats::{chrome, folded, parquet, perfetto, xprof};
use gpuscope_trace::{OutputFile, Trace, TraceData, xspace};

use crate::args::Scopes;
use crate::input;
use crate::output::{self, is_stdout};
use crate::progress::Watched;

const BUFFER_BYTES: usize = 256 << 10;

/// Write a trace in another tool's format
#[derive(clap::Args)]
#[command(after_help = "--split and --inherit apply to folded and parquet.

Examples:
  gpuscope convert run.xplane.pb -o run.pftrace
  gpuscope convert ranks/ -o job.parquet
  gpuscope convert model.pt.trace.json.gz -o logs --format xprof && xprof logs
  gpuscope convert run.xplane.pb --start 2s --end 2.5s -o part.xplane.pb")]
pub struct Args {
    #[command(flatten)]
    input: input::Args,

    /// The file or folder to write, or - for stdout. A file whose name ends in .gz is gzipped
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write [default: by OUT's extension]
    #[arg(long)]
    format: Option<Format>,

    #[command(flatten)]
    scopes: Scopes,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// gpuscope's own file, which XProf reads too (.xplane.pb)
    Xspace,
    /// A log folder for XProf or TensorBoard, with a file for each host
    Xprof,
    /// For ui.perfetto.dev (.pftrace, .perfetto-trace)
    Perfetto,
    /// Chrome's trace event JSON (.json)
    Chrome,
    /// A folder for DuckDB or Spark with a row for each event, partitioned by rank (.parquet)
    Parquet,
    /// Stacks weighted by GPU time, for flame graphs (.folded)
    Folded,
    /// CNTK's detail file, with a row for each scope and fixed event (.csv)
    CntkDetail,
    /// TensorFlow's RunMetadata, with StepStats
    StepStats,
    /// MediaPipe's GraphProfile, of the trace's dataflow graphs (.binarypb)
    GraphProfile,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        const ENDINGS: [(&str, Format); 12] = [
            (".pftrace", Format::Perfetto),
            (".perfetto-trace", Format::Perfetto),
            (".perfetto", Format::Perfetto),
            (".perfetto.pb", Format::Perfetto),
            (".pb", Format::Xspace),
            (".xspace", Format::Xspace),
            (".json", Format::Chrome),
            (".parquet", Format::Parquet),
            (".folded", Format::Folded),
            (".collapsed", Format::Folded),
            (".csv", Format::CntkDetail),
            (".binarypb", Format::GraphProfile),
        ];
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        let found = ENDINGS.iter().find(|(ending, _)| name.ends_with(ending));
        found.map(|&(_, format)| format)
    }
}

/// Whether the extension of `path` is that of a format other than XSpace.
pub fn is_named_as_export(path: &Path) -> bool {
    !matches!(Format::of(path), None | Some(Format::Xspace))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let out = args.output.as_path();
    let format = args.format.or_else(|| Format::of(out)).with_context(|| {
        let out = out.display();
        format!("{out}: the name does not say which format to write; pass --format")
    })?;
    if matches!(format, Format::Xprof | Format::Parquet) {
        ensure!(
            !is_stdout(out),
            "this format is a folder, and cannot go to stdout"
        );
    } else if !is_stdout(out) {
        OutputFile::check(out)?;
    }
    // An XSpace holds all that was read, so it may take the place of a file that is named.
    if !(matches!(format, Format::Xspace) && args.input.names(out)) {
        args.input.protect(out)?;
    }
    let trace = args.input.load()?;
    for caveat in TraceData::of(&trace).caveats() {
        output::note(format_args!("warning: {caveat}"));
    }
    let charged = || resolve(&trace, &args.scopes.options());
    // A timeline shows each thread's scopes on that thread.
    let as_recorded = || resolve(&trace, &ReportOptions::default().inherit(Inherit::None));
    match format {
        Format::Xspace => write_xspace(&trace, out)?,
        Format::Xprof => write_xprof(&trace, out)?,
        Format::Perfetto => write_stream(out, |out| perfetto::write(&as_recorded(), out))?,
        Format::Chrome => write_stream(out, |out| chrome::write(&as_recorded(), out))?,
        Format::Parquet => write_parquet(&charged(), out)?,
        Format::Folded => write_stream(out, |out| folded::write(&charged(), out))?,
        Format::CntkDetail => write_stream(out, |out| fixed::write_detail(&trace, out))?,
        Format::StepStats => {
            let bytes = StepStats::new(&trace).to_run_metadata();
            write_stream(out, |out| out.write_all(&bytes))?;
        }
        Format::GraphProfile => {
            let bytes = dataflow::graph_profile(&trace);
            ensure!(
                !bytes.is_empty(),
                "the trace has no dataflow graph; log one with gpuscope::dataflow"
            );
            write_stream(out, |out| out.write_all(&bytes))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn is_gzip(path: &Path) -> bool {
    (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn write_stream(
    path: &Path,
    body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        body(&mut out).and_then(|()| out.flush())
    };
    if is_stdout(path) {
        return output::write(None, buffered);
    }
    output::write(Some(path), |out| {
        let mut out = Watched::writing(out, path);
        if !is_gzip(path) {
            return buffered(&mut out);
        }
        let mut out = GzEncoder::new(out, Compression::default());
        buffered(&mut out).and_then(|()| out.try_finish())
    })
}

fn write_xspace(trace: &Trace, path: &Path) -> anyhow::Result<()> {
    let mut size = 0;
    // The writer goes back to fill in lengths, which only a plain file allows.
    if is_stdout(path) || is_gzip(path) || path.exists() && !path.is_file() {
        write_stream(path, |out| {
            let mut memory = Cursor::new(Vec::new());
            size = xspace::write(trace, &mut memory)?;
            out.write_all(memory.get_ref())
        })?;
    } else {
        size = OutputFile::write(path, |file| {
            xspace::write(trace, &mut Watched::writing(file, path))
        })?;
    }
    if let Some(warning) = xspace::size_warning(path, size) {
        output::note(format_args!("warning: {warning}"));
    }
    Ok(())
}

fn write_xprof(trace: &Trace, logdir: &Path) -> anyhow::Result<()> {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let run = now.trim_end_matches('Z').replace(['-', 'T', ':'], "_");
    let parts = xprof::lay_out(trace, logdir, &run)?;
    (parts.iter()).try_for_each(|(path, part)| write_xspace(part, path))
}

fn write_parquet(data: &TraceData, folder: &Path) -> anyhow::Result<()> {
    for (path, part) in parquet::lay_out(data, folder)? {
        OutputFile::write(&path, |file| {
            parquet::write(data, &part, &mut Watched::writing(file, &path))
        })?;
    }
    Ok(())
}
