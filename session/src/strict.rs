//! Which failures to start are errors under [`Options::strict`](crate::Options::strict).

use crate::member::Member;
use crate::{BuiltIn, TracerState, TracerStatus};

/// The positions of the built-in GPU tracers, and whether the program is known to use each.
pub(crate) struct Strictness(Vec<(usize, bool)>);

impl Strictness {
    pub fn of(built_in: &[BuiltIn]) -> Self {
        let gpu = |(position, tracer): (usize, &BuiltIn)| match tracer {
            BuiltIn::Host(_) => None,
            BuiltIn::Gpu(_) => Some((position, false)),
            BuiltIn::GpuInUse(_) => Some((position, true)),
        };
        Self(built_in.iter().enumerate().filter_map(gpu).collect())
    }

    /// A build with every back end runs on machines with one, so the others may be absent there.
    pub fn first_failure(&self, members: &[Member]) -> Option<TracerStatus> {
        let has_working_gpu = self.0.iter().any(|&(position, is_in_use)| {
            let member = &members[position];
            !member.has_failed() && (is_in_use || member.status().state == TracerState::Traced)
        });
        let is_gpu = |position| self.0.iter().any(|gpu| gpu.0 == position);
        let mut failed = members.iter().enumerate().filter(|it| it.1.has_failed());
        failed.find_map(|(position, member)| {
            let status = member.status();
            let is_absent_gpu = status.state == TracerState::Absent && is_gpu(position);
            (!(is_absent_gpu && has_working_gpu)).then_some(status)
        })
    }
}
