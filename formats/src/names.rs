//! Scope paths as text.

use gpuscope_trace::{PathId, TraceData};

/// The names in `path`, outermost first, each made safe by `escape` and joined by `separator`.
pub fn join_path(
    data: &TraceData,
    path: PathId,
    separator: &str,
    escape: impl Fn(&str) -> String,
) -> String {
    let names = data.path_names(path).into_iter().map(escape);
    names.collect::<Vec<_>>().join(separator)
}
