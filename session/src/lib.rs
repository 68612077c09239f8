//! Sessions and the Profiler interface of gpuscope.
//!
//! A session owns one journal and a group of [`Profiler`]s. The rules for starting, stopping and
//! collecting them are here once, so that back ends only fill in the hooks.

#![forbid(unsafe_code)]

mod active;
mod collector;
mod error;
#[doc(hidden)]
pub mod internal;
mod kernel;
mod member;
mod options;
mod profile_options;
mod profiler;
mod recording;
mod session;
mod sink;
mod spool;
mod strict;

pub use active::sync_gpu;
pub use error::Error;
pub use gpuscope_trace::{TracerState, TracerStatus};
pub use kernel::{Kernel, Origin};
pub use options::{DeviceType, Options, Overflow, Settings};
pub use profiler::{Context, Profiler, ProfilerError};
pub use session::{BuiltIn, Session};
pub use sink::Sink;
pub use spool::Spool;
