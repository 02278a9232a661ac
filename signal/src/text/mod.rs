//! Measuring, comparing and normalising text.

mod compression;
mod confidence;
mod distance;
mod loops;
mod normalize;
mod numbers;
mod replacements;
mod spell;
mod words;

pub use self::compression::compression_ratio;
pub use self::confidence::{chances, disputed};
pub use self::distance::{Errors, Unit};
pub use self::loops::longest_loop;
pub use self::normalize::{English, basic};
pub(crate) use self::replacements::pattern;
pub use self::spell::spell_out;
pub(crate) use self::words::{UNSPACED, abbreviates};
pub use self::words::{typed_words, unwrapped};
