//! Speech recognition.

mod options;

pub use self::options::{DecodeOption, DecodeOptions, Task, Timestamps, Values, Window};
