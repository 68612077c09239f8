//! What runs inside the program's own CUDA calls. It takes no lock and allocates nothing: it reads
//! the thread's scope and pushes an [`Event`] for the collector.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use gpuscope_host::Call;
use gpuscope_journal::{HostKind, Journal, LossCause, NameId, Place, Tally, guest};

use crate::calls::Role;
use crate::contexts::Contexts;
use crate::error::CallError;
use crate::gate::Gate;
use crate::launches::Origin;
use crate::library::Subscription;
use crate::runtime::Runtime;
use crate::sys;

pub(crate) static LIVE: Gate<Live> = Gate::closed();

/// What the callbacks share with the session that is running.
pub(crate) struct Live {
    pub runtime: &'static Runtime,
    pub journal: Arc<Journal>,
    pub launches: Tally,
    pub contexts: Contexts,
    /// When the tracer started, in ticks.
    pub since: u64,
    /// Set while the tracer starts and stops, when a launch might get no record.
    pub paused: AtomicBool,
    /// The error with which CUPTI shut itself down, or 0.
    pub fatal_error: AtomicU32,
}

#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// Sent as the call begins, so that it is always ahead of its records.
    Launch {
        id: u64,
        origin: Origin,
        is_graph: bool,
    },
    /// The call failed or was captured into a graph, so nothing runs.
    Withdrawn {
        id: u64,
    },
    NodeCreated {
        node: u64,
        place: Place,
    },
    NodeCloned {
        original: u64,
        clone: u64,
    },
}

/// The followed call that a thread is in, or one whose exit came after its session's end.
#[derive(Clone, Copy)]
struct OpenCall {
    function: sys::CUpti_CallbackId,
    /// CUPTI's correlation id.
    id: u32,
    name: NameId,
    role: Role,
    call: Call,
    /// The launch's id in the trace, or 0 if the collector has not been told of one.
    correlation: u64,
    was_captured: bool,
}

// Neither has a destructor, so both can be used while a thread or the process exits.
thread_local! {
    static OPEN_CALL: Cell<Option<OpenCall>> = const { Cell::new(None) };
    /// Set on our thread that waits for the GPU, whose calls are not the program's.
    pub(crate) static IS_OURS: Cell<bool> = const { Cell::new(false) };
}

/// Runs the body of a function that C calls, and keeps a panic from crossing into it.
#[inline]
pub(crate) fn contain<T>(body: impl FnOnce() -> T) -> Option<T> {
    let lose = |cause| _ = LIVE.with(|live| live.journal.lose(cause, 1));
    guest::contain(lose, body)
}

pub(crate) fn enable(runtime: &Runtime, subscription: &mut Subscription) -> Result<(), CallError> {
    let mut enable = |domain, id| runtime.cupti.enable_callback(subscription, domain, id);
    for id in [
        sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
        sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
    ] {
        enable(sys::CUPTI_CB_DOMAIN_RESOURCE, id)?;
    }
    // Older releases have no such domain.
    let _ = enable(
        sys::CUPTI_CB_DOMAIN_STATE,
        sys::CUPTI_CBID_STATE_FATAL_ERROR,
    );

    // A driver may refuse a function that it lacks, so only refusing them all is an error.
    let followed = (0..)
        .zip(runtime.functions())
        .filter(|(_, it)| it.is_some());
    let outcomes = followed.map(|(id, _)| enable(sys::CUPTI_CB_DOMAIN_DRIVER_API, id));
    outcomes.reduce(Result::or).unwrap_or(Err(CallError {
        function: "cuptiGetCallbackName",
        code: sys::CUPTI_ERROR_UNKNOWN,
    }))
}

/// # Safety
/// `data` points to the struct that CUPTI's header gives for `domain`.
pub(crate) unsafe extern "C" fn on_callback(
    _user_data: *mut c_void,
    domain: sys::CUpti_CallbackDomain,
    id: sys::CUpti_CallbackId,
    data: *const c_void,
) {
    // SAFETY: each cast is to that struct, and what it points to is valid during the callback.
    let dispatch = |live: &Live| unsafe {
        match domain {
            sys::CUPTI_CB_DOMAIN_DRIVER_API => live.on_driver_call(id, &*data.cast()),
            sys::CUPTI_CB_DOMAIN_RESOURCE => live.on_resource(id, &*data.cast()),
            sys::CUPTI_CB_DOMAIN_STATE if id == sys::CUPTI_CBID_STATE_FATAL_ERROR => {
                let state = &*data.cast::<sys::CUpti_StateData>();
                let code = state.__bindgen_anon_1.notification.result;
                live.fatal_error.store(code.max(1), Relaxed);
                // No callback will tell of a capture or of a context's end from now on.
                live.contexts.forbid_waits();
            }
            _ => {}
        }
    };
    if data.is_null() {
        return;
    }
    contain(|| {
        // SAFETY: as above.
        if !(domain == sys::CUPTI_CB_DOMAIN_DRIVER_API && unsafe { end_launch(id, &*data.cast()) })
        {
            LIVE.with(dispatch);
        }
    });
}

/// Ends the thread's call if it is a launch that went well, and says whether it was. That needs
/// nothing of [`Live`], which spares each launch a second visit through the gate.
///
/// # Safety
/// `data` is that of the callback that is running.
#[inline]
unsafe fn end_launch(function: sys::CUpti_CallbackId, data: &sys::CUpti_CallbackData) -> bool {
    let is_plain = |open: &OpenCall| {
        let is_this_call = open.function == function && open.id == data.correlationId;
        is_this_call && open.correlation != 0 && !open.was_captured
    };
    if data.callbackSite != sys::CUPTI_API_ENTER
        && let Some(open) = OPEN_CALL.get().filter(is_plain)
        // SAFETY: the caller vouches for it.
        && unsafe { result_of(data) } == sys::CUDA_SUCCESS
    {
        OPEN_CALL.set(None);
        open.call
            .end(HostKind::Launch, open.name, open.correlation, &[]);
        return true;
    }
    false
}

/// # Safety
/// `data` is that of the callback that is running, at the exit of a driver function.
unsafe fn result_of(data: &sys::CUpti_CallbackData) -> sys::CUresult {
    // SAFETY: there, this is null or points to the function's `CUresult`.
    let result = unsafe { data.functionReturnValue.cast::<sys::CUresult>().as_ref() };
    result.copied().unwrap_or_default()
}

impl Live {
    /// Whether CUPTI has met a fatal error, and so has freed all it had, our subscription included.
    /// Any call would start it up again.
    pub(crate) fn is_finalised(&self) -> bool {
        self.fatal_error.load(Relaxed) != 0
    }

    /// # Safety
    /// `data` is that of the callback that is running.
    unsafe fn on_driver_call(
        &self,
        function: sys::CUpti_CallbackId,
        data: &sys::CUpti_CallbackData,
    ) {
        let Some(&Some((role, name))) = self.runtime.functions().get(function as usize) else {
            return;
        };
        if role == Role::Wait && IS_OURS.get() {
            return;
        }
        let id = self.runtime.widen_newest(data.correlationId);
        if data.callbackSite == sys::CUPTI_API_ENTER {
            let correlation = self.enter(role, id, data.context);
            OPEN_CALL.set(Some(OpenCall {
                function,
                id: data.correlationId,
                name,
                role,
                call: Call::begin(),
                correlation,
                was_captured: false,
            }));
        } else {
            // SAFETY: the caller vouches for it.
            self.exit(role, name, id, unsafe { result_of(data) });
        }
    }

    /// Returns the launch's id in the trace, or 0.
    fn enter(&self, role: Role, id: u64, context: sys::CUcontext) -> u64 {
        let mut correlation = 0;
        match role {
            Role::Launch | Role::GraphLaunch => {
                self.contexts.note(context);
                let origin = Origin {
                    place: gpuscope_host::place(),
                    correlation: gpuscope_host::fresh_id(),
                    counted: self.journal.is_enabled() && !self.paused.load(Relaxed),
                };
                let is_graph = role == Role::GraphLaunch;
                // If there is no room, the work is counted when its record comes.
                if self.send(Event::Launch {
                    id,
                    origin,
                    is_graph,
                }) {
                    correlation = origin.correlation;
                    self.launches.add(origin.counted.into());
                }
            }
            Role::BeginCapture => self.contexts.capture_begins(),
            Role::AddNode | Role::Wait | Role::EndCapture => {}
        }
        correlation
    }

    fn exit(&self, role: Role, name: NameId, id: u64, result: sys::CUresult) {
        // There is none if the session began during the call.
        let open = self.open_call().filter(|open| open.role == role);
        OPEN_CALL.set(None);
        let failed = result != sys::CUDA_SUCCESS;
        match (role, open) {
            (Role::Launch | Role::GraphLaunch, Some(open)) => {
                let runs = !failed && !open.was_captured;
                if open.correlation != 0 && !runs {
                    self.send(Event::Withdrawn { id });
                }
                let correlation = if runs { open.correlation } else { 0 };
                open.call.end(HostKind::Launch, name, correlation, &[]);
            }
            (Role::Wait, Some(open)) => open.call.end(HostKind::Wait, name, 0, &[]),
            (Role::BeginCapture, Some(_)) if failed => self.contexts.capture_ends(),
            (Role::EndCapture, _) if ends_capture(result) => self.contexts.capture_ends(),
            _ => {}
        }
    }

    /// # Safety
    /// `data` is that of the callback that is running.
    unsafe fn on_resource(&self, id: sys::CUpti_CallbackId, data: &sys::CUpti_ResourceData) {
        if id == sys::CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING {
            return self.contexts.destroying(data.context);
        }
        let is_clone = match id {
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED => true,
            sys::CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED => false,
            _ => return,
        };
        // SAFETY: for both of those, the descriptor is a `CUpti_GraphData`.
        let graph = unsafe {
            data.resourceDescriptor
                .cast::<sys::CUpti_GraphData>()
                .as_ref()
        };
        // SAFETY: the nodes come from this callback.
        let node_id = |node| unsafe { self.runtime.cupti.graph_node_id(node) };
        let event = graph.and_then(|graph| {
            Some(if is_clone {
                let (original, clone) = (node_id(graph.originalNode)?, node_id(graph.node)?);
                Event::NodeCloned { original, clone }
            } else {
                let place = self.place_of_new_node()?;
                let node = node_id(graph.node)?;
                Event::NodeCreated { node, place }
            })
        });
        if event.is_some_and(|event| !self.send(event)) {
            self.journal.lose(LossCause::GraphNodeUnplaced, 1);
        }
    }

    /// Nodes made outside a followed call are copies, which get their places as clones.
    fn place_of_new_node(&self) -> Option<Place> {
        let mut open = self.open_call()?;
        match open.role {
            Role::Launch => self.contexts.capture_is_open(),
            Role::GraphLaunch if self.contexts.is_capturing() => {}
            Role::AddNode => {}
            _ => return None,
        }
        open.was_captured = true;
        OPEN_CALL.set(Some(open));
        Some(gpuscope_host::place())
    }

    /// The thread's call, unless an earlier session left it.
    fn open_call(&self) -> Option<OpenCall> {
        OPEN_CALL.get().filter(|open| open.call.start >= self.since)
    }

    #[inline]
    fn send(&self, event: Event) -> bool {
        self.runtime.events.push(event).is_ok()
    }
}

/// A capture that went wrong is over too, but not one that the wrong thread tried to end.
fn ends_capture(result: sys::CUresult) -> bool {
    matches!(
        result,
        sys::CUDA_SUCCESS
            | sys::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
            | sys::CUDA_ERROR_STREAM_CAPTURE_UNJOINED
    )
}
