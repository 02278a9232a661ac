//! Choosing an instruction set, and running a kernel with it.

use crate::isa::{Kernel, Plain};

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cpu(Kind);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain,
    #[cfg(target_arch = "x86_64")]
    Avx2(crate::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(crate::x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(crate::arm::Neon),
}

impl Cpu {
    /// No intrinsics: the definition that the others are tested against.
    pub const PLAIN: Self = Self(Kind::Plain);

    /// The [names](Self::name) of all instruction sets for which there are intrinsics.
    pub const NAMES: [&str; 3] = ["avx512", "avx2", "neon"];

    /// The instruction sets with intrinsics that this processor has, the fastest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let kinds =
            [crate::x86::Avx512::new().map(Kind::Avx512), crate::x86::Avx2::new().map(Kind::Avx2)];
        #[cfg(target_arch = "aarch64")]
        let kinds = [crate::arm::Neon::new().map(Kind::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let kinds: [Option<Kind>; 0] = [];
        kinds.into_iter().flatten().map(Self).collect()
    }

    /// The instruction set's name in lower case, such as `avx2`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Plain => "plain",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(_) => "neon",
        }
    }

    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.0 {
            Kind::Plain => kernel.compute(Plain),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(isa) => isa.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(isa) => isa.run(kernel),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(isa) => isa.run(kernel),
        }
    }
}
