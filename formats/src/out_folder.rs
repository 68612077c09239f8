//! What the formats that are a folder of files share.

use std::path::Path;
use std::{fs, io};

use gpuscope_trace::{FileError, OutputFile};

/// `name` as a file name that every system takes, and that tools do not treat as hidden.
pub fn file_stem(name: &str) -> String {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || char == '-' || char == '.';
    let stem = name.replace(|char| !is_plain(char), "_");
    let stem = stem.trim_start_matches(['.', '_']);
    stem[..stem.len().min(200)].to_owned()
}

pub fn create_folder(folder: &Path) -> Result<(), FileError> {
    fs::create_dir_all(folder).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => {
            let cause = io::Error::new(error.kind(), "it is a file, and this format is a folder");
            OutputFile::error(folder, &cause)
        }
        _ => OutputFile::error(folder, &error),
    })
}
