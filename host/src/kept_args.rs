//! A scope's arguments, kept for opening it later and more than once.

use std::borrow::Cow;

use gpuscope_journal::{Arg, ArgValue, names};

use crate::local::Local;
use crate::nvtx::text::Value;

/// The argument that marks a scope as going on, and so as no new call.
pub(crate) fn continued(names: &mut names::Cache) -> Arg<'static> {
    let key = names.intern(gpuscope_trace::CONTINUED);
    (key, ArgValue::Bool(true))
}

/// Arguments that own their text. Nothing in them is interned, as scopes may never be on.
#[derive(Debug, Default)]
pub(crate) struct KeptArgs(Vec<(&'static str, Value<'static>)>);

impl KeptArgs {
    /// Adds an argument, or gives it a new value.
    pub fn set(&mut self, key: &'static str, value: ArgValue<'_>) {
        let value = match value {
            ArgValue::Str(text) => Value::Text(Cow::Owned(text.to_owned())),
            ArgValue::Int(value) => Value::Scalar(ArgValue::Int(value)),
            ArgValue::Uint(value) => Value::Scalar(ArgValue::Uint(value)),
            ArgValue::Float(value) => Value::Scalar(ArgValue::Float(value)),
            ArgValue::Bool(value) => Value::Scalar(ArgValue::Bool(value)),
            ArgValue::Name(name) => Value::Scalar(ArgValue::Name(name)),
        };
        match self.0.iter_mut().find(|(known, _)| *known == key) {
            Some((_, known)) => *known = value,
            None => self.0.push((key, value)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, ArgValue<'_>)> {
        self.0.iter().map(|(key, value)| (*key, value.as_arg()))
    }

    /// The arguments as a record takes them. The mark comes first, where no limit cuts it off.
    pub fn for_record(&self, local: &mut Local, is_continued: bool) -> Vec<Arg<'_>> {
        let mark = is_continued.then(|| continued(&mut local.names));
        let own = self
            .iter()
            .map(|(key, value)| (local.names.intern(key), value));
        mark.into_iter().chain(own).collect()
    }
}
