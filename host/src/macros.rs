//! The macros that mark scopes and instants.

/// Opens a scope that lasts to the end of the enclosing block. GPU work launched on this thread
/// meanwhile is charged to it.
///
/// ```
/// # use gpuscope_host::scope;
/// # let (step, path) = (3, String::new());
/// scope!("load");
/// scope!("step", step = step, file = path);
/// scope!(level: 2, sync: true, "update");
/// ```
///
/// Settings come before the name, which is a constant:
/// - `level`: the scope is kept when this is at most the session's host level. The default is 1.
/// - `sync`: wait for the GPU before closing, if the session has `sync_gpu`.
///
/// Arguments come after it. They are integers, floats, `bool` or text, are only borrowed, and are
/// evaluated only while the scope is on. One named `step` marks a step in reports and in XProf.
///
/// With no session a scope costs one load and one branch.
#[macro_export]
macro_rules! scope {
    ($($input:tt)+) => {
        let _scope = $crate::__event!(scope [1] [false] $($input)+);
    };
}

/// Marks a point in time on this thread. It takes the `level` and the arguments of [`scope!`].
///
/// ```
/// # use gpuscope_host::instant;
/// instant!("cache miss", bytes = 4096);
/// ```
#[macro_export]
macro_rules! instant {
    ($($input:tt)+) => {
        $crate::__event!(instant [1] [] $($input)+)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __event {
    ($kind:ident [$old:expr] $sync:tt level: $level:expr, $($rest:tt)+) => {
        $crate::__event!($kind [$level] $sync $($rest)+)
    };
    (scope $level:tt $old:tt sync: $sync:expr, $($rest:tt)+) => {
        $crate::__event!(scope $level [$sync] $($rest)+)
    };
    (scope [$level:expr] [$sync:expr] $name:expr $(, $key:ident = $value:expr)* $(,)?) => {
        if $crate::is_on($level) {
            $crate::open_scope(
                $crate::Name::Id($crate::__name!($name)),
                $sync,
                $crate::__args!($($key = $value),*),
            )
        } else {
            $crate::no_scope()
        }
    };
    (instant [$level:expr] [] $name:expr $(, $key:ident = $value:expr)* $(,)?) => {
        if $crate::is_on($level) {
            $crate::mark_instant(
                $crate::Name::Id($crate::__name!($name)),
                $crate::__args!($($key = $value),*),
            );
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __name {
    ($name:expr) => {{
        static __GPUSCOPE_SITE: $crate::Site = $crate::Site::new($name);
        __GPUSCOPE_SITE.id()
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __args {
    ($($key:ident = $value:expr),*) => {
        &[$(($crate::__name!(::core::stringify!($key)), $crate::to_arg(&$value))),*]
    };
}

/// Reads the input of `#[profile]`. It gives a function's guard, or an async function's site.
#[doc(hidden)]
#[macro_export]
macro_rules! __profile {
    (@scope [$level:expr] [$sync:expr] $name:block $($key:ident = $value:expr),*) => {
        if $crate::is_on($level) {
            $crate::open_scope($name, $sync, $crate::__args!($($key = $value),*))
        } else {
            $crate::no_scope()
        }
    };
    (@future [$level:expr] $sync:tt $name:block $($key:ident = $value:expr),*) => {{
        #[allow(unused_mut)]
        let mut site = $crate::AsyncSite::new($level, || $name);
        $(if $crate::is_on($level) {
            site.set(::core::stringify!($key), $crate::to_arg(&$value));
        })*
        site
    }};
    ($kind:ident $old:tt [$sync:expr] level: $level:expr $(, $($rest:tt)*)?) => {
        $crate::__profile!($kind [$level] [$sync] $($($rest)*)?)
    };
    (scope [$level:expr] $old:tt sync: $sync:expr $(, $($rest:tt)*)?) => {
        $crate::__profile!(scope [$level] [$sync] $($($rest)*)?)
    };
    (future [$level:expr] $old:tt sync: $($rest:tt)*) => {
        ::core::compile_error!("`sync` would block the executor; an async function cannot have it")
    };
    ($kind:ident [$level:expr] $sync:tt $name:literal $(, $key:ident = $value:expr)* $(,)?) => {
        $crate::__profile!(
            @$kind [$level] $sync { $crate::Name::Id($crate::__name!($name)) } $($key = $value),*
        )
    };
    ($kind:ident [$level:expr] $sync:tt $($key:ident = $value:expr),* $(,)?) => {
        $crate::__profile!(@$kind [$level] $sync {
            fn __gpuscope_here() {}
            static __GPUSCOPE_FUNCTION: $crate::FunctionSite = $crate::FunctionSite::new();
            __GPUSCOPE_FUNCTION.name(::core::any::type_name_of_val(&__gpuscope_here))
        } $($key = $value),*)
    };
    ($kind:ident [$level:expr] $($rest:tt)*) => {
        ::core::compile_error!(
            "expected settings, a name and arguments, in that order and each optional, as in \
             `#[profile(level: 2, \"name\", key = value)]`"
        )
    };
    ($kind:ident $($input:tt)*) => {
        $crate::__profile!($kind [1] [false] $($input)*)
    };
}
