//! Which scope a thread was in at each moment.

use gpuscope_trace::{HostEvents, HostKind, PathId};

/// The times at which the innermost scope changed, each with the new one.
#[derive(Clone)]
pub struct Timeline(Vec<(i64, PathId)>);

impl Timeline {
    pub fn new(events: &HostEvents, scopes: &[PathId]) -> Self {
        let mut timeline = Self(vec![(i64::MIN, PathId::ROOT)]);
        let mut open = Vec::new();
        for index in events.of_kind(HostKind::Scope) {
            let (start_ns, scope) = (events.start_ns[index], scopes[index]);
            timeline.close_until(start_ns, &mut open);
            // A scope that outlasts its parent would put the changes out of order.
            let limit_ns = open.last().map_or(i64::MAX, |&(end_ns, _)| end_ns);
            open.push((events.end_ns(index).min(limit_ns), scope));
            timeline.0.push((start_ns, scope));
        }
        timeline.close_until(i64::MAX, &mut open);
        timeline
    }

    fn close_until(&mut self, time_ns: i64, open: &mut Vec<(i64, PathId)>) {
        while let Some((end_ns, _)) = open.pop_if(|&mut (end_ns, _)| end_ns <= time_ns) {
            let outer = open.last().map_or(PathId::ROOT, |&(_, scope)| scope);
            self.0.push((end_ns, outer));
        }
    }

    fn position(&self, time_ns: i64) -> usize {
        self.0.partition_point(|&(since_ns, _)| since_ns <= time_ns) - 1
    }

    pub fn at(&self, time_ns: i64) -> PathId {
        self.0[self.position(time_ns)].1
    }

    /// The innermost scopes between two times, each with its start and end.
    pub fn between(&self, from_ns: i64, to_ns: i64) -> impl Iterator<Item = (PathId, i64, i64)> {
        let changes = &self.0[self.position(from_ns)..];
        let ends = changes[1..].iter().map(|&(end_ns, _)| end_ns);
        (changes.iter().zip(ends.chain([i64::MAX])))
            .take_while(move |&(&(since_ns, _), _)| since_ns < to_ns)
            .map(move |(&(since_ns, scope), end_ns)| {
                (scope, since_ns.max(from_ns), end_ns.min(to_ns))
            })
            .filter(|&(_, start_ns, end_ns)| start_ns < end_ns)
    }
}
