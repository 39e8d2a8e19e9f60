//! Our implementations of LibAFL's traits, one in each file.
//!
//! They work with LibAFL's stock fuzzer, stages and schedulers, as the test `a_stock_libafl_fuzzer_runs_on_our_types`
//! shows. Those run one input at a time, so the engine drives the same components with a loop of its own.

/// LibAFL finds a component by its name.
macro_rules! named {
    ($component:ident) => {
        impl libafl_bolts::Named for $component {
            fn name(&self) -> &std::borrow::Cow<'static, str> {
                const { &std::borrow::Cow::Borrowed(stringify!($component)) }
            }
        }
    };
}

pub mod executor;
pub mod feedback;
pub mod input;
pub mod mutator;
pub mod objective;
pub mod observer;
pub mod scheduler;
