//! 8-bit matrix products and attention for the CPU.
//!
//! Everything here is one product: of rows of unsigned activations with a packed [`Matrix`] of signed
//! bytes. Its sums are exact and each row has its own scale, so a row's result depends neither on the
//! other rows nor on the instruction set.
//!
//! Only the innermost tile is written in intrinsics. The rest is plain loops, which are inlined into
//! one function for each instruction set and vectorised there. This is a crate of its own so that
//! it is optimised in debug builds too.

mod attention;
mod cpu;
mod isa;
mod lanes;
mod linear;
mod matrix;
mod quantization;
mod rows;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use self::attention::{Attend, Heads, Pack, Role, Score};
pub use self::cpu::Cpu;
pub use self::linear::Linear;
pub use self::matrix::Matrix;
pub use self::quantization::Quantization;
