//! The types that a scope's arguments may have.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use gpuscope_journal::ArgValue;

/// A type that can be an argument of a scope: an integer of up to 64 bits, a float, `bool`, text,
/// or a reference or smart pointer to one.
///
/// It is for bounds in generic code. It cannot be implemented outside gpuscope: pass a number or
/// text that stands for your type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a scope",
    note = "arguments are integers, floats, `bool` or text; `format!` runs only while recording"
)]
pub trait ToArg: Sealed {}

pub trait Sealed {
    fn to_arg(&self) -> ArgValue<'_>;
}

/// The value as the trace stores it.
#[inline(always)]
pub fn to_arg<T: ToArg + ?Sized>(value: &T) -> ArgValue<'_> {
    value.to_arg()
}

macro_rules! scalars {
    ($($variant:ident($wide:ty): $($type:ty),*;)*) => {$($(
        impl ToArg for $type {}
        impl Sealed for $type {
            #[inline(always)]
            fn to_arg(&self) -> ArgValue<'_> {
                ArgValue::$variant(*self as $wide)
            }
        }
    )*)*};
}

scalars! {
    Int(i64): i8, i16, i32, i64, isize;
    Uint(u64): u8, u16, u32, u64, usize;
    Float(f64): f32, f64;
    Bool(bool): bool;
}

impl ToArg for str {}
impl Sealed for str {
    #[inline(always)]
    fn to_arg(&self) -> ArgValue<'_> {
        ArgValue::Str(self)
    }
}

macro_rules! pointers {
    ($([$($generics:tt)*] $type:ty,)*) => {$(
        impl<$($generics)*> ToArg for $type {}
        impl<$($generics)*> Sealed for $type {
            #[inline(always)]
            fn to_arg(&self) -> ArgValue<'_> {
                (**self).to_arg()
            }
        }
    )*};
}

pointers! {
    [] String,
    [] Cow<'_, str>,
    [T: ToArg + ?Sized] &T,
    [T: ToArg + ?Sized] &mut T,
    [T: ToArg + ?Sized] Box<T>,
    [T: ToArg + ?Sized] Rc<T>,
    [T: ToArg + ?Sized] Arc<T>,
}
