//! Queues: submits, waits and presents, which also appear as host events.

use ash::vk;
use gpuscope_host::{Call, HostKind, NameId};
use gpuscope_journal::clock::monotonic_ns;
use gpuscope_trace::LossCause;

use crate::batch::Batch;
use crate::capture::Launch;
use crate::device::Device;
use crate::ffi::{self, array, text};
use crate::hook::hooks;
use crate::labels::{Label, LabelEvent};
use crate::names::fixed_name;
use crate::process;
use crate::queue::{Queue, Receipt, Signals};

hooks! { queues;
    vkGetDeviceQueue: PFN_vkGetDeviceQueue (
        handle: vk::Device, family: u32, index: u32, queue: *mut vk::Queue,
    ) = |device, down| {
        down.call();
        device.add_queue(*queue, family, index);
    };
    vkGetDeviceQueue2: PFN_vkGetDeviceQueue2 (
        handle: vk::Device, info: *const vk::DeviceQueueInfo2, queue: *mut vk::Queue,
    ) = |device, down| {
        down.call();
        device.add_queue(*queue, (*info).queue_family_index, (*info).queue_index);
    };

    vkQueueSubmit: PFN_vkQueueSubmit (
        queue: vk::Queue, count: u32, batches: *const vk::SubmitInfo, fence: vk::Fence,
    ) -> vk::Result = |device, down| {
        submit(device, queue, array(batches, count), fence, || fixed_name!("vkQueueSubmit"), |batches, fence| {
            down.call_with(|next| next(queue, batches.len() as u32, batches.as_ptr(), fence))
        });
    };
    vkQueueSubmit2 | vkQueueSubmit2KHR: PFN_vkQueueSubmit2 (
        queue: vk::Queue, count: u32, batches: *const vk::SubmitInfo2, fence: vk::Fence,
    ) -> vk::Result = |device, down| {
        submit(device, queue, array(batches, count), fence, || fixed_name!("vkQueueSubmit2"), |batches, fence| {
            down.call_with(|next| next(queue, batches.len() as u32, batches.as_ptr(), fence))
        });
    };
    vkQueuePresentKHR: PFN_vkQueuePresentKHR (
        queue: vk::Queue, info: *const vk::PresentInfoKHR,
    ) -> vk::Result = |device, down| {
        let call = Call::begin();
        device.check(down.call());
        if process::enabled_capture().is_some() {
            call.end(HostKind::Present, fixed_name!("vkQueuePresentKHR"), 0, &[]);
        }
    };

    vkWaitForFences: PFN_vkWaitForFences (
        handle: vk::Device, count: u32, fences: *const vk::Fence, all: vk::Bool32, timeout: u64,
    ) -> vk::Result = |device, down| {
        let awaited = Awaited::Fences { fences: array(fences, count), all: all != vk::FALSE || count == 1 };
        wait(device, awaited, timeout, || fixed_name!("vkWaitForFences"), || down.call());
    };
    vkQueueWaitIdle: PFN_vkQueueWaitIdle (queue: vk::Queue) -> vk::Result = |device, down| {
        wait(device, Awaited::Queue(queue), u64::MAX, || fixed_name!("vkQueueWaitIdle"), || down.call());
    };
    vkDeviceWaitIdle: PFN_vkDeviceWaitIdle (handle: vk::Device) -> vk::Result = |device, down| {
        wait(device, Awaited::Device, u64::MAX, || fixed_name!("vkDeviceWaitIdle"), || down.call());
    };
    vkWaitSemaphores | vkWaitSemaphoresKHR: PFN_vkWaitSemaphores (
        handle: vk::Device, info: *const vk::SemaphoreWaitInfo, timeout: u64,
    ) -> vk::Result = |device, down| {
        let count = (*info).semaphore_count;
        let awaited = Awaited::Timelines(array((*info).p_semaphores, count), array((*info).p_values, count));
        wait(device, awaited, timeout, || fixed_name!("vkWaitSemaphores"), || down.call());
    };

    vkCreateSemaphore: PFN_vkCreateSemaphore (
        handle: vk::Device, info: *const vk::SemaphoreCreateInfo, allocator: *const vk::AllocationCallbacks,
        semaphore: *mut vk::Semaphore,
    ) -> vk::Result = |device, down| if device.check(down.call())
        && let Some(kind) = ffi::find::<vk::SemaphoreTypeCreateInfo>((*info).p_next)
        && kind.semaphore_type == vk::SemaphoreType::TIMELINE
    {
        device.timelines.add(*semaphore, kind.initial_value);
    };
    vkSignalSemaphore | vkSignalSemaphoreKHR: PFN_vkSignalSemaphore (
        handle: vk::Device, info: *const vk::SemaphoreSignalInfo,
    ) -> vk::Result = |device, _| device.timelines.note_signal(((*info).semaphore, (*info).value));
    vkDestroySemaphore: PFN_vkDestroySemaphore (
        handle: vk::Device, semaphore: vk::Semaphore, allocator: *const vk::AllocationCallbacks,
    ) = |device, _| device.timelines.remove(semaphore);

    vkQueueBeginDebugUtilsLabelEXT: PFN_vkQueueBeginDebugUtilsLabelEXT (
        queue: vk::Queue, info: *const vk::DebugUtilsLabelEXT,
    ) = |device, _| {
        let read = process::capture().map(|_| Label::read(&text((*info).p_label_name)));
        label(device, queue, LabelEvent::Open(read.unwrap_or(Label::Blank)));
    };
    vkQueueEndDebugUtilsLabelEXT: PFN_vkQueueEndDebugUtilsLabelEXT (
        queue: vk::Queue,
    ) = |device, _| label(device, queue, LabelEvent::Close);
}

/// # Safety
///
/// - The caller is inside the program's submit of `batches` and `fence` to `queue` of `device`.
unsafe fn submit<B: Batch>(
    device: &Device,
    queue: vk::Queue,
    batches: &[B],
    fence: vk::Fence,
    name: fn() -> NameId,
    down: impl FnOnce(&[B], vk::Fence) -> vk::Result,
) {
    let Some(queue) = device.queue(queue) else {
        return;
    };
    let launch = process::enabled_capture().map(|capture| Launch {
        capture,
        correlation: gpuscope_host::fresh_id(),
        place: gpuscope_host::place(),
    });
    let call = launch
        .as_ref()
        .map(|launch| (Call::begin(), launch.correlation));
    // SAFETY: the caller's duties are the same.
    unsafe { queue.submit(device, batches, fence, launch, down) };
    if let Some((call, correlation)) = call {
        call.end(HostKind::Launch, name(), correlation, &[]);
        device.ensure_drained_at_exit();
    }
}

#[derive(Clone, Copy)]
enum Awaited<'a> {
    Fences { fences: &'a [vk::Fence], all: bool },
    Queue(vk::Queue),
    Device,
    Timelines(&'a [vk::Semaphore], &'a [u64]),
}

impl Awaited<'_> {
    fn includes(self, queue: &Queue, signals: Signals) -> bool {
        match self {
            Self::Fences { fences, .. } => fences.contains(&signals.fence),
            Self::Queue(handle) => handle == queue.handle,
            Self::Device => true,
            Self::Timelines(semaphores, values) => {
                signals.timeline.is_some_and(|(signalled, value)| {
                    let mut points = semaphores.iter().zip(values);
                    points.any(|(&semaphore, &awaited)| semaphore == signalled && awaited >= value)
                })
            }
        }
    }

    /// Tells `queue` what a successful wait proves, and returns the last of its submits that was
    /// awaited. One made since the wait began may be using the same fence anew.
    fn settle(self, queue: &Queue, began_ns: u64) -> Option<Receipt> {
        let receipt =
            queue.receipt(|it| it.submitted_ns <= began_ns && self.includes(queue, it.signals))?;
        // A semaphore may be signalled before the rest of its submit is done.
        if !matches!(self, Self::Fences { all: false, .. } | Self::Timelines(..)) {
            queue.finished_through(receipt);
        }
        Some(receipt)
    }
}

fn wait(
    device: &Device,
    awaited: Awaited,
    timeout: u64,
    name: fn() -> NameId,
    down: impl FnOnce() -> vk::Result,
) {
    // A wait with no timeout is a poll, and programs spin on those.
    let call = (timeout > 0 && process::enabled_capture().is_some())
        .then(|| (Call::begin(), monotonic_ns()));
    let is_over = device.check(down());
    let queues = device.queues();
    if let Some((call, began_ns)) = call {
        let settled = queues
            .iter()
            .filter(|_| is_over)
            .filter_map(|queue| awaited.settle(queue, began_ns));
        let last = settled.max_by_key(|receipt| receipt.submitted_ns);
        let correlation = last.map_or(0, |receipt| receipt.correlation);
        call.end(HostKind::Wait, name(), correlation, &[]);
    }
    if is_over {
        queues.iter().for_each(|queue| queue.harvest(device));
    }
}

fn label(device: &Device, queue: vk::Queue, event: LabelEvent) {
    let is_too_deep = device.queue(queue).is_some_and(|queue| !queue.label(event));
    if is_too_deep && let Some(capture) = process::enabled_capture() {
        capture.journal.lose(LossCause::ScopeTooDeep, 1);
    }
}
