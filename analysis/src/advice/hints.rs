//! Says what the trace lacks, and how to get it.

use gpuscope_trace::{PathId, TraceData, TracerState, Value, WorkKind};

use crate::model::Model;
use crate::units::{counted, ratio, share};
use crate::{Report, ScopeRow};

/// The share of kernels in one place that looks like a library launching late.
const MOST: f64 = 0.9;

const LATE_LAUNCH_CURE: &str = "some libraries launch late or from threads of their own. With wgpu \
    or vulkano, pass gpuscope::label() to their debug labels, which wgpu sends only with \
    InstanceFlags::DEBUG; with burn, sync at each scope's end and report with --inherit all; with \
    a thread pool of your own, carry the scope in a gpuscope::ScopeHandle.";

pub fn warnings(model: &Model<'_>, report: &Report) -> Vec<String> {
    let mut warnings = model.data.warnings.clone();
    let totals = &report.totals;
    let missing = (totals.launches).saturating_sub(totals.timed().saturating_add(totals.lost));
    if missing > 0 {
        let missing = counted(missing, "launch call");
        warnings.push(format!("{missing} had neither a time nor a counted loss"));
    }
    let unmatched = model.unmatched_splits.iter();
    warnings.extend(
        unmatched.map(|name| format!("nothing to split: no scope or argument is named `{name}`")),
    );
    warnings
}

pub fn hints(model: &Model<'_>, report: &Report) -> Vec<String> {
    let totals = &report.totals;
    let hint = if totals.timed() == 0 {
        no_work(report)
    } else if report.scopes.is_empty() {
        Some(no_scopes(model.data).to_owned())
    } else {
        mostly_unattributed(model, report).or_else(|| under_one_leaf(model.data, report))
    };
    hint.into_iter().collect()
}

fn no_work(report: &Report) -> Option<String> {
    let tracers = report.tracers.iter();
    let mut devices = tracers.filter(|tracer| !matches!(&*tracer.name, "host" | "dataflow"));
    let hint = if report.totals.lost > 0 {
        return None;
    } else if devices.clone().next().is_none() {
        "This trace has no GPU data."
    } else if devices.any(|tracer| tracer.state == TracerState::Traced) {
        "The GPU was traced, and the program launched nothing on it while recording was on."
    } else {
        "No GPU was traced, so this says nothing about GPU time. `gpuscope doctor` checks the set-up."
    };
    Some(hint.to_owned())
}

fn no_scopes(data: &TraceData) -> &'static str {
    if (data.options.get("framework")).is_some_and(|name| name == "pytorch") {
        "This PyTorch run has no scopes. Run the code inside `with \
         torch.autograd.profiler.emit_nvtx():` to get one for each operator and record_function."
    } else {
        "This run has no scopes. Mark your code with gpuscope::scope!, NVTX ranges or Vulkan debug \
         labels to see which part caused the GPU time."
    }
}

fn mostly_unattributed(model: &Model<'_>, report: &Report) -> Option<String> {
    let totals = &report.totals;
    if ratio(totals.unattributed_ns, totals.kernel_ns) <= 0.5 {
        return None;
    }
    let streams = model.data.streams.iter().enumerate();
    let unseen = streams.flat_map(|(number, stream)| {
        let kernels = stream.events.of_kind(WorkKind::Kernel);
        kernels.filter(move |&index| {
            model.work[number][index] == PathId::ROOT
                && model.origins.launch(number, index).is_none()
        })
    });
    let cure = if unseen.count() as u64 * 2 > totals.unattributed_kernels {
        "their launches are not in the trace, as when work was queued before recording began."
    } else {
        LATE_LAUNCH_CURE
    };
    let share = share(totals.unattributed_ns, totals.kernel_ns);
    Some(format!(
        "Kernels in no scope take {share} of the time: {cure}"
    ))
}

fn uses_wgpu(data: &TraceData) -> bool {
    let [key, wgpu] = ["engine", "wgpu-hal"].map(|text| data.strings.find(text));
    let mut engines = (data.devices.iter()).filter_map(|it| data.args.get(it.properties, key?));
    engines.any(|engine| Some(engine) == wgpu.map(Value::Str))
}

/// One leaf that holds nearly all kernels, beside a tree that holds none. If they are all one
/// kernel, that is as likely a plain loop, unless the library is known to record late.
fn under_one_leaf(data: &TraceData, report: &Report) -> Option<String> {
    let holds_most = |row: &&ScopeRow| ratio(row.kernels, report.totals.kernels) >= MOST;
    let leaf = report.scopes.iter().rfind(holds_most)?;
    let entered_in_vain = |row: &&ScopeRow| row.kernels == 0 && row.count >= leaf.count;
    let is_suspect = leaf.self_kernel_ns == leaf.kernel_ns
        && leaf.count > 0
        && leaf.kernels >= leaf.count.saturating_mul(2)
        && (report.kernels.len() > 1 || uses_wgpu(data))
        && report.scopes.iter().filter(entered_in_vain).count() >= 2;
    is_suspect.then(|| {
        format!(
            "`{}` holds {} of the kernels, and the scopes beside it none. If it only submits what they \
             asked for: {LATE_LAUNCH_CURE}",
            leaf.path.brief(),
            share(leaf.kernels, report.totals.kernels),
        )
    })
}
