//! State that a build with scopes compiled out does not have.

use crate::gate::IS_COMPILED_OUT;

/// A `T`, or nothing at all, so that the names in a `T` are not kept in the binary.
#[derive(Clone, Debug)]
pub(crate) struct UnlessOff<T>([T; !IS_COMPILED_OUT as usize]);

impl<T> UnlessOff<T> {
    #[inline(always)]
    pub fn new(make: impl FnOnce() -> T) -> Self {
        let mut make = Some(make);
        Self(std::array::from_fn(|_| make.take().expect("one element")()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.0.first()
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.0.first_mut()
    }

    #[inline(always)]
    pub fn into_inner(self) -> Option<T> {
        self.0.into_iter().next()
    }
}
