//! Reads the spool that a killed `record` left behind, or that a running one is writing.

use std::path::{Path, PathBuf};

use anyhow::bail;
use gpuscope_journal::spool;
use gpuscope_trace::Trace;

use super::folders::spools_in;

/// The recording at `path`, if that is a spool folder, a file in one, or what `--spool` named.
pub fn read_spool(path: &Path) -> anyhow::Result<Option<Trace>> {
    let files_in = |folder: &Path| spool::files(folder).unwrap_or_default();
    let mut files = if spool::has_spool_name(path) {
        vec![path.to_owned()]
    } else {
        files_in(path)
    };
    if files.is_empty() {
        let folders: Vec<PathBuf> = spools_in(path)
            .filter(|folder| !files_in(folder).is_empty())
            .collect();
        match &folders[..] {
            [] => return Ok(None),
            [only] => files = files_in(only),
            [first, ..] => bail!(
                "{}: it holds the spools of {} recordings; name one, such as {}",
                path.display(),
                folders.len(),
                first.display()
            ),
        }
    }
    let mut trace = spool::read(&files, None)?;
    // Whether more processes were to come, only `record` knew.
    trace.partial = true;
    Ok(Some(trace.build()))
}
