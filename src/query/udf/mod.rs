//! What all SQL functions share: how one is defined, and how that becomes a DataFusion UDF.

mod audio_arg;
mod call;
mod function;
mod probe;
mod row;
mod scalar;
mod user;
mod window;

pub use self::audio_arg::AudioArg;
pub use self::call::Call;
pub use self::function::{Argument, AudioCall, Body, Cost, Function, Kernel, SECOND_ARGUMENT};
pub use self::probe::{bytes_of, probe, probe_all};
pub use self::row::Row;
pub use self::scalar::Udf;
pub use self::window::WindowFunction;
