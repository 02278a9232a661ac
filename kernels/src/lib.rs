//! Matrix products, attention, LSTMs and convolutions for the CPU, mostly in 8 bits.
//!
//! Nearly everything here is one product: of rows of unsigned activations with a packed [`Matrix`] of signed
//! bytes. Its sums are exact and each row has its own scale, so a row's result depends neither on the
//! other rows nor on the instruction set.
//!
//! Only the innermost tile is written in intrinsics. The rest is plain loops, which are inlined into
//! one function for each instruction set and vectorised there. This is a crate of its own so that
//! it is optimised in debug builds too.

#[cfg(target_arch = "aarch64")]
mod arm;
mod attention;
mod cpu;
mod depthwise;
mod isa;
mod lanes;
mod linear;
mod lstm;
mod matrix;
mod product;
mod quantization;
mod rows;
mod winograd;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use self::attention::{Attend, Distances, Heads, Pack, Role, Score};
pub use self::cpu::Cpu;
pub use self::depthwise::Depthwise;
pub use self::linear::{Activation, Linear};
pub use self::lstm::Lstm;
pub use self::matrix::Matrix;
pub use self::product::product;
pub use self::quantization::Quantization;
pub use self::winograd::Conv3x3;
