//! Follows a command buffer while it is recorded, and writes timestamps around its work.
//!
//! With no session it only counts, so that a later session can time the buffer as a whole.

mod passes;
mod secondaries;

use std::sync::atomic::AtomicU32;

use ash::vk;
use gpuscope_trace::{LossCause, WorkFlags, WorkKind};

use self::passes::Pass;
pub(crate) use self::passes::PassInfo;
use crate::capture::Settings;
use crate::device::Device;
use crate::labels::{Label, LabelEvent};
use crate::names::{Name, fixed_name};
use crate::recording::{Coverage, Recording, Shape, Stamp, Work};
use crate::slots::{Lease, Slots};

/// Both ends of a pair wait for all earlier work, so that a kernel does not absorb the one before.
pub(crate) const TIMESTAMP_STAGE: vk::PipelineStageFlags = vk::PipelineStageFlags::BOTTOM_OF_PIPE;

/// Which bound pipeline or shader a command runs.
#[derive(Clone, Copy)]
pub(crate) enum BindPoint {
    Graphics,
    Compute,
    RayTracing,
}

/// What `vkBeginCommandBuffer` and the buffer's pool say.
pub(crate) struct Begin {
    pub usage: vk::CommandBufferUsageFlags,
    pub is_secondary: bool,
    /// The view mask of the pass that a secondary buffer continues.
    pub continues_pass: Option<u32>,
    /// Why the pool's buffers cannot be timed.
    pub barred: Option<LossCause>,
}

/// Every method is called inside a recording command for `buffer`, and `device` is its device.
/// That is what makes the commands recorded here sound.
pub(crate) struct Recorder {
    buffer: vk::CommandBuffer,
    recording: Recording,
    has_session: bool,
    /// Present if the coverage is [`Coverage::Commands`].
    timing: Option<Settings>,
    bound: [Option<Name>; 3],
    pass: Option<Pass>,
}

impl Recorder {
    pub fn new(
        device: &Device,
        buffer: vk::CommandBuffer,
        begin: Begin,
        session: Option<Settings>,
    ) -> Self {
        let is_simultaneous = (begin.usage).contains(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
        let coverage = match begin.barred {
            Some(cause) => Coverage::None(cause),
            // Such a secondary can run twice in one primary, with no chance of a reset between.
            None if session.is_none() || (begin.is_secondary && is_simultaneous) => Coverage::Whole,
            None => Coverage::Commands,
        };
        Self {
            buffer,
            has_session: session.is_some(),
            timing: session.filter(|_| coverage == Coverage::Commands),
            bound: [None; 3],
            pass: begin.continues_pass.map(Pass::inherited),
            recording: Recording {
                id: gpuscope_host::fresh_id(),
                coverage,
                is_simultaneous,
                counts: Default::default(),
                works: Vec::new(),
                untimed: Vec::new(),
                labels: Vec::new(),
                suspension: Default::default(),
                overlap: Default::default(),
                written: Default::default(),
                read: Default::default(),
                lease: Lease::new(&device.slots),
                parts: Vec::new(),
                runs: AtomicU32::new(0),
            },
        }
    }

    pub fn finish(self) -> Recording {
        self.recording
    }

    #[inline]
    pub fn bind(&mut self, point: BindPoint, name: impl FnOnce() -> Option<Name>) {
        if self.timing.is_some() {
            self.bound[point as usize] = name();
        }
    }

    #[inline]
    pub fn barrier(&mut self) {
        let overlap = &mut self.recording.overlap;
        (overlap.at_end, overlap.has_barrier) = (false, true);
    }

    pub fn open_label(&mut self, read: impl FnOnce() -> Label) {
        let label = self.has_session.then(read).unwrap_or(Label::Blank);
        self.recording.labels.push(LabelEvent::Open(label));
    }

    pub fn close_label(&mut self) {
        self.recording.labels.push(LabelEvent::Close);
    }

    /// Records a command that runs the program bound at `point`.
    #[inline]
    pub fn run_shader(
        &mut self,
        device: &Device,
        point: BindPoint,
        shape: Shape,
        record: impl FnOnce(),
    ) {
        let bound = self.bound[point as usize];
        let name = || bound.unwrap_or_else(|| Name::Fallback(fixed_name!("unknown shader")));
        self.command(device, WorkKind::Kernel, || (name(), shape), record);
    }

    /// Records work of any kind. In a render pass it is part of the pass, as a draw is.
    #[inline]
    pub fn command(
        &mut self,
        device: &Device,
        kind: WorkKind,
        describe: impl FnOnce() -> (Name, Shape),
        record: impl FnOnce(),
    ) {
        if self.pass.is_some() {
            return self.in_pass(device, kind, describe, record);
        }
        match kind {
            WorkKind::Kernel => self.recording.counts.kernels += 1,
            WorkKind::Copy | WorkKind::Fill => self.recording.counts.copies += 1,
        }
        match self.timing {
            None => record(),
            Some(_) => self.time(device, kind, describe(), record),
        }
    }

    fn time(
        &mut self,
        device: &Device,
        kind: WorkKind,
        what: (Name, Shape),
        record: impl FnOnce(),
    ) {
        let started = self.start_work(device, kind, what);
        record();
        if started {
            let end = self.stamp(device);
            self.end_work(end);
        }
    }

    /// Adds work that has no end yet, or counts it as lost and returns false.
    fn start_work(
        &mut self,
        device: &Device,
        kind: WorkKind,
        (name, shape): (Name, Shape),
    ) -> bool {
        let Some(start) = self.stamp(device) else {
            self.recording.add_untimed(LossCause::OutOfTimestamps, 1);
            return false;
        };
        let work = Work {
            kind,
            name,
            shape,
            flags: WorkFlags::empty(),
            recorded: gpuscope_host::place(),
            labels: self.recording.labels.len() as u32,
            origin: 0,
            start,
            end: None,
        };
        self.recording.works.push(work);
        self.mark_overlap(self.recording.works.len() - 1);
        self.recording.overlap.at_end = true;
        true
    }

    /// Marks the work at `index` and the one before it, unless a barrier came between them.
    fn mark_overlap(&mut self, index: usize) {
        let Recording { works, overlap, .. } = &mut self.recording;
        if index == 0 {
            overlap.at_start = !overlap.has_barrier;
        } else if overlap.at_end {
            for work in &mut works[index - 1..=index] {
                work.flags |= WorkFlags::APPROXIMATE;
            }
        }
    }

    /// Ends the last work, if it is still open.
    fn end_work(&mut self, end: Option<Stamp>) {
        let works = &mut self.recording.works;
        if let Some(work) = works.pop_if(|work| work.end.is_none()) {
            match end {
                Some(_) => works.push(Work { end, ..work }),
                None => self.recording.add_untimed(LossCause::OutOfTimestamps, 1),
            }
        }
        if self.serializes() {
            self.barrier();
        }
    }

    /// Whether a barrier follows each timestamp here. A render pass allows none.
    fn serializes(&self) -> bool {
        self.pass.is_none() && self.timing.is_some_and(|timing| timing.serialize)
    }

    fn stamp(&mut self, device: &Device) -> Option<Stamp> {
        self.timing?;
        // In a multiview pass, a timestamp takes a slot for each view.
        let views = self.pass.as_ref().map_or(1, Pass::views);
        let slots = self.recording.lease.take(&device.raw, views)?;
        // SAFETY: the buffer is recording, and its queue family has timestamps. Every submit resets
        // the slots in `written` first.
        unsafe {
            (device.raw).cmd_write_timestamp(self.buffer, TIMESTAMP_STAGE, slots.pool, slots.first);
        }
        if self.serializes() {
            // SAFETY: the buffer is recording, outside a render pass.
            unsafe { hold_back_later_work(&device.raw, self.buffer) };
            self.barrier();
        }
        let stamp = self.recording.read.count();
        self.recording.written.push(slots);
        self.recording.read.push(Slots { count: 1, ..slots });
        Some(stamp)
    }
}

/// Keeps later commands from starting until earlier ones are done.
///
/// # Safety
///
/// - `buffer` belongs to `device` and is recording, outside a render pass.
pub(crate) unsafe fn hold_back_later_work(device: &ash::Device, buffer: vk::CommandBuffer) {
    let all = vk::PipelineStageFlags::ALL_COMMANDS;
    // SAFETY: the caller vouches for the buffer.
    unsafe { device.cmd_pipeline_barrier(buffer, all, all, Default::default(), &[], &[], &[]) };
}
