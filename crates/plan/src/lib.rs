//! Works out what should happen to an extension and to each of its objects.

mod inputs;

pub use inputs::Inputs;
