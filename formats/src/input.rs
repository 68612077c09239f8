//! Reads a trace in whichever format its content shows, and finds the traces in a folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use gpuscope_trace::{Fault, FileError, FileErrorKind, Trace, xspace};

use crate::unpack::{Counted, Encoding, GZIP_MAGIC, Gunzip, peek};
use crate::{kineto, limits, xprof};

/// Deep enough for XProf's layout inside a folder for each job.
const FOLDER_DEPTH: usize = 6;

/// Reads XSpace or Kineto JSON, plain or gzipped. `input` may be a pipe, which fails to seek.
pub fn read(input: &mut (impl Read + Seek + Send)) -> Result<Trace, Fault> {
    match survey(input)? {
        Some((_, true)) => xspace::read(input),
        _ => read_stream(input),
    }
}

/// About how many bytes [`read`] will take from `input`, unless it is a pipe.
pub fn bytes_to_read(input: &mut (impl Read + Seek)) -> Result<Option<u64>, Fault> {
    // An XSpace takes two passes.
    Ok(survey(input)?.map(|(size, is_xspace)| if is_xspace { 2 * size } else { size }))
}

/// The size of a file, and whether it is a plain XSpace.
fn survey(input: &mut (impl Read + Seek)) -> Result<Option<(u64, bool)>, Fault> {
    let Ok(size) = input.seek(SeekFrom::End(0)) else {
        return Ok(None);
    };
    limits::check_size(size)?;
    input.rewind()?;
    let (head, _) = peek(&mut *input)?;
    input.rewind()?;
    Ok(Some((size, xspace::recognize(&head))))
}

fn read_stream(input: &mut dyn Read) -> Result<Trace, Fault> {
    let (mut head, mut input) = peek(Counted::new(input))?;
    if head.starts_with(GZIP_MAGIC) {
        (head, input) = peek(Gunzip::new(input))?;
    }
    if xspace::recognize(&head) {
        // It takes two passes, and may be larger than memory.
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut input, &mut copy)?;
        return xspace::read(&mut copy);
    }
    let (text, input) = peek(Encoding::of(&head).decode(input)?)?;
    match text.trim_ascii_start() {
        [b'{' | b'[', ..] => kineto::read(input),
        [] => Err(Fault::empty()),
        _ => Err(foreign(&head)),
    }
}

fn foreign(head: &[u8]) -> Fault {
    let what = match head {
        [b'P', b'K', 3, 4, ..] => "a zip archive; unpack it first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "compressed with zstd; unpack it first",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz; unpack it first",
        [b'B', b'Z', b'h', ..] => "compressed with bzip2; unpack it first",
        [0x1f, 0x8b, ..] => "gzipped twice; unpack it first",
        [b'P', b'A', b'R', b'1', ..] => "Parquet, which is for SQL engines to read",
        _ if head.get(257..262) == Some(b"ustar") => "a tar archive; unpack it first",
        _ if head.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer; run `git lfs pull`"
        }
        _ => "neither XSpace nor Kineto JSON",
    };
    Fault::new(
        FileErrorKind::Foreign,
        format_args!("not a trace: it is {what}"),
    )
}

/// The files under `folder` that may be the traces of one job, in the order of their numbers.
pub fn candidates(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut files = Vec::new();
    walk(folder, FOLDER_DEPTH, &mut files)?;
    drop_copies(&mut files);
    let folders = xspace_folders(&files);
    let is_run = |run: &&PathBuf| run.parent().is_some_and(|runs| runs.ends_with(xprof::RUNS));
    let runs = folders.iter().filter(is_run);
    let names: BTreeSet<_> = runs.clone().map(|run| run.file_name()).collect();
    if let (2.., Some(last)) = (names.len(), runs.max_by_key(|run| run.file_name())) {
        let (count, last) = (names.len(), last.display());
        let cause = format_args!("the folder holds {count} runs; name one, such as {last}");
        return Err(Fault::new(FileErrorKind::Foreign, cause).in_file(folder));
    }
    // Shorter first puts rank2 before rank10.
    files.sort_by_cached_key(|file| (file.as_os_str().len(), file.clone()));
    Ok(files)
}

/// JAX saves each host twice. This leaves out the second copies.
pub fn drop_copies(files: &mut Vec<PathBuf>) {
    let folders = xspace_folders(files);
    files.retain(|file| {
        let name = file.to_string_lossy();
        let is_copy = name.ends_with(".trace.json.gz") && !name.ends_with(".pt.trace.json.gz");
        !(is_copy && file.parent().is_some_and(|parent| folders.contains(parent)))
    });
}

fn xspace_folders(files: &[PathBuf]) -> BTreeSet<PathBuf> {
    let is_xspace = |file: &Path| file.to_string_lossy().ends_with(".xplane.pb");
    let xspaces = files.iter().filter(|file| is_xspace(file));
    xspaces
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .collect()
}

fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<(), FileError> {
    let failed = |error| Fault::from(error).in_file(folder);
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().map_err(failed)?.is_dir() && depth > 1 {
            walk(&path, depth - 1, files)?;
        } else if path.is_file() {
            files.push(path);
        }
    }
    Ok(())
}
