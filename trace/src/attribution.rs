//! Decides which scope each piece of device work is charged to.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{DeviceEvent, PathId, PathTable, Place, Stream, WorkFlags};

impl DeviceEvent {
    /// The host scope that its `path` begins with: where it was launched, or where it was recorded.
    #[inline]
    pub fn host_scope(&self) -> Place {
        match self.flags.contains(WorkFlags::REUSED) || self.recorded.path == PathId::ROOT {
            true => self.launched,
            false => self.recorded,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Origin {
    recorded: PathId,
    launched: PathId,
    labels: PathId,
    reused: bool,
}

/// Fills in the `path` column of every stream.
pub(crate) fn apply(streams: &mut [Stream], paths: &mut PathTable) {
    mark_reused(streams);
    let mut decided = FxHashMap::default();
    for events in streams.iter_mut().map(|stream| &mut stream.events) {
        for index in 0..events.len() {
            let origin = Origin {
                recorded: events.recorded[index].path,
                launched: events.launched[index].path,
                labels: events.labels[index].path,
                reused: events.flags[index].contains(WorkFlags::REUSED),
            };
            let is_plain = origin.recorded == origin.launched && origin.labels == PathId::ROOT;
            events.path[index] = if is_plain {
                origin.launched
            } else {
                *decided
                    .entry(origin)
                    .or_insert_with(|| decide(origin, paths))
            };
        }
    }
}

/// A tracer cannot know on a recording's first run that there will be a second.
fn mark_reused(streams: &mut [Stream]) {
    let mut reused = FxHashSet::default();
    for stream in &*streams {
        let runs = stream.events.run.iter().zip(&stream.events.recording);
        let repeats = runs.filter(|&(&run, &recording)| run > 0 && recording != 0);
        reused.extend(repeats.map(|(_, &recording)| (stream.process, recording)));
    }
    if reused.is_empty() {
        return;
    }
    for stream in streams {
        let events = &mut stream.events;
        for (flags, &recording) in events.flags.iter_mut().zip(&events.recording) {
            if reused.contains(&(stream.process, recording)) {
                flags.insert(WorkFlags::REUSED);
            }
        }
    }
}

fn decide(origin: Origin, paths: &mut PathTable) -> PathId {
    let scope = if origin.reused {
        let recorded = paths.names(origin.recorded);
        let launched = paths.names(origin.launched);
        let pairs = recorded.iter().zip(&launched);
        let shared = pairs.take_while(|(left, right)| left == right).count();
        paths.extend(origin.launched, recorded.into_iter().skip(shared))
    } else if origin.recorded == PathId::ROOT {
        origin.launched
    } else {
        origin.recorded
    };
    let labels = paths.names(origin.labels);
    paths.extend(scope, labels)
}

#[cfg(test)]
mod tests {
    use crate::{Device, DeviceEvent, Place, Process, TraceBuilder, TraceData, WorkFlags};

    /// Each run is `[recorded, launched, labels]`, with `/` between names.
    fn charged(flags: WorkFlags, runs: &[[&str; 3]]) -> Vec<String> {
        let mut builder = TraceBuilder::new();
        let process = builder.add_process(Process::default());
        let device = builder.device(Device::default());
        for (run, places) in (0..).zip(runs) {
            let [recorded, launched, labels] = places.map(|path| Place {
                range: 0,
                path: builder.path(path.split_terminator('/')),
            });
            let stream = builder.stream(device, process, run.into());
            let event = DeviceEvent {
                recorded,
                launched,
                labels,
                recording: 7,
                run,
                flags,
                ..DeviceEvent::default()
            };
            builder.push_device(stream, event);
        }
        let trace = builder.build();
        let data = TraceData::of(&trace);
        let paths = data.device_events().map(|event| event.path);
        paths.map(|path| data.path_names(path).join("/")).collect()
    }

    #[test]
    fn work_run_once_belongs_to_its_recording_scope_or_else_its_launch_scope() {
        let once = |places| charged(WorkFlags::empty(), &[places]);
        assert_eq!(once(["build/attn", "submit", ""]), ["build/attn"]);
        assert_eq!(once(["", "submit", ""]), ["submit"]);
        assert_eq!(once(["", "", ""]), [""]);
    }

    #[test]
    fn every_run_of_reused_work_nests_under_its_launch_scope() {
        let runs = [["attn", "warm", ""], ["attn", "step", ""], ["attn", "", ""]];
        let paths = charged(WorkFlags::empty(), &runs);
        assert_eq!(paths, ["warm/attn", "step/attn", "attn"]);
    }

    #[test]
    fn shared_leading_names_appear_once() {
        let graph = |places| charged(WorkFlags::REUSED, &[places]);
        assert_eq!(graph(["job/a/x", "job/b/x", ""]), ["job/b/x/a/x"]);
        assert_eq!(graph(["job", "job/step", ""]), ["job/step"]);
    }

    #[test]
    fn labels_nest_under_the_scope() {
        let once = charged(WorkFlags::empty(), &[["a", "b", "pass/draw"]]);
        assert_eq!(once, ["a/pass/draw"]);
        let reused = charged(WorkFlags::REUSED, &[["a", "b", "pass"]]);
        assert_eq!(reused, ["b/a/pass"]);
    }
}
