//! Debug labels. Their stack belongs to the queue, so a label can span buffers and submits.

use gpuscope_host::{Name, spelled_path};
use gpuscope_journal::{NameId, PathId, Place, names};

/// A program that opens labels and never closes them must not grow the stack for ever.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum LabelEvent {
    Open(Label),
    Close,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Label {
    /// It is empty or was opened while no session ran, and only keeps the stack in balance.
    Blank,
    Name(NameId),
    /// Made by `gpuscope::label()`.
    Path(PathId),
}

impl Label {
    pub fn read(text: &str) -> Self {
        match spelled_path(text) {
            Some(path) => Self::Path(path),
            None if text.is_empty() => Self::Blank,
            None => Self::Name(Name::Text(text).id()),
        }
    }
}

/// Where a label is opened.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    Queue,
    CommandBuffer,
}

/// The labels that are open at one point.
#[derive(Clone, Copy, Default)]
pub(crate) struct OpenLabels {
    /// Those that are names, as a path to nest under the work's scope.
    pub place: Place,
    pub innermost: Option<NameId>,
    /// The innermost of those that spell out a path, which stands in for the recording's.
    pub spelled: Option<Place>,
}

#[derive(Clone, Default)]
pub(crate) struct Stack {
    entries: Vec<OpenLabels>,
    too_deep: u64,
}

#[derive(Default)]
pub(crate) struct Labels {
    /// By level. Those of command buffers nest under the queue's own.
    stacks: [Stack; 2],
    paths: names::Cache,
}

impl Labels {
    pub fn open(&self) -> OpenLabels {
        let mut tops = self.stacks.iter().filter_map(|stack| stack.entries.last());
        tops.next_back().copied().unwrap_or_default()
    }

    /// The labels that command buffers have left open.
    pub fn of_buffers(&mut self) -> &mut Stack {
        &mut self.stacks[Level::CommandBuffer as usize]
    }

    /// Returns false for a label that is too deep to keep.
    pub fn apply(&mut self, level: Level, event: LabelEvent) -> bool {
        let stack = &mut self.stacks[level as usize];
        match event {
            LabelEvent::Close if stack.too_deep > 0 => stack.too_deep -= 1,
            LabelEvent::Close => _ = stack.entries.pop(),
            LabelEvent::Open(_) if stack.entries.len() == MAX_DEPTH => {
                stack.too_deep += 1;
                return false;
            }
            LabelEvent::Open(label) => {
                let outer = match level {
                    Level::Queue => stack.entries.last().copied().unwrap_or_default(),
                    Level::CommandBuffer => self.open(),
                };
                let inner = self.nest(outer, label);
                self.stacks[level as usize].entries.push(inner);
            }
        }
        true
    }

    fn nest(&mut self, mut open: OpenLabels, label: Label) -> OpenLabels {
        let range = gpuscope_host::fresh_id();
        match label {
            Label::Blank => {}
            Label::Name(name) => {
                let path = self.paths.child_path(open.place.path, name);
                (open.place, open.innermost) = (Place { range, path }, Some(name));
            }
            Label::Path(path) => open.spelled = Some(Place { range, path }),
        }
        open
    }
}
