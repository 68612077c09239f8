//! A `tracing_subscriber` layer that makes spans scopes.

mod entered;
mod fields;

use tracing_core::Subscriber;
use tracing_core::span::{Attributes, Id, Record};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use self::entered::Mark;
use self::fields::{Fields, Recorded};
use crate::gate::IS_COMPILED_OUT;

/// A layer that opens a scope each time a span is entered, and closes it at the exit.
///
/// - A span may be made before any session starts, and entered any number of times.
/// - Scopes nest as spans are entered on a thread, whatever their parents are.
/// - `DEBUG` and `TRACE` spans have level 2 and the others level 1, so all are kept by default.
/// - Fields become arguments, so a field `step` marks a step. Events are ignored.
/// - Text in a field `name` or `system` joins the scope's name, as in `schedule: Update`. For a
///   span that is itself called `system`, as Bevy's are, it is the whole name.
pub fn layer() -> ScopeLayer {
    ScopeLayer(())
}

/// What [`layer`] returns.
#[derive(Clone, Debug)]
pub struct ScopeLayer(());

/// What the registry keeps for us with each span.
struct Known {
    fields: Fields,
    mark: Mark,
}

/// Runs `action` on what is known of a span. One that is older than the layer is left alone.
fn with_known<S>(id: &Id, context: &Context<'_, S>, action: impl FnOnce(&Known))
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    if !IS_COMPILED_OUT
        && let Some(span) = context.span(id)
        && let Some(known) = span.extensions().get()
    {
        action(known);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ScopeLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if !IS_COMPILED_OUT && let Some(span) = context.span(id) {
            let mut fields = Fields::new(attributes.metadata());
            fields.update(Recorded::by(|visitor| attributes.record(visitor)));
            let mark = Mark::default();
            // `insert` would panic if the subscriber had this layer twice.
            span.extensions_mut().replace(Known { fields, mark });
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if !IS_COMPILED_OUT && let Some(span) = context.span(id) {
            // Before the lock is taken, since this runs the program's `Debug` code.
            let recorded = Recorded::by(|visitor| values.record(visitor));
            if let Some(known) = span.extensions_mut().get_mut::<Known>() {
                known.fields.update(recorded);
            }
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        with_known(id, &context, |known| {
            entered::enter(&known.mark, || known.fields.open());
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        with_known(id, &context, |known| entered::exit(&known.mark));
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        with_known(&id, &context, |known| entered::close(&known.mark));
    }
}
