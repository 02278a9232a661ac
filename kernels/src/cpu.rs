//! Choosing an instruction set, and running a kernel with it.

use crate::matrix::{PANEL, Quad, STRIP};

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
}

impl Cpu {
    /// No intrinsics: the definition that the others are tested against.
    pub const PLAIN: Self = Self(Kind::Plain);

    /// The instruction sets for which there are intrinsics, the fastest first.
    pub fn available() -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let kinds =
            [crate::x86::Avx512::new().map(Kind::Avx512), crate::x86::Avx2::new().map(Kind::Avx2)];
        #[cfg(not(target_arch = "x86_64"))]
        let kinds: [Option<Kind>; 0] = [];
        kinds.into_iter().flatten().map(Self).collect()
    }

    /// In lower case, such as `avx2`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Plain => "plain",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => "avx512",
        }
    }

    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.0 {
            Kind::Plain => kernel.compute(Plain),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(isa) => isa.run(kernel),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(isa) => isa.run(kernel),
        }
    }
}

/// `compute`, and all that it calls, is `#[inline(always)]`: only so is it compiled for the instruction set.
pub trait Kernel {
    fn compute(self, isa: impl Isa);
}

/// A value of this type proves that the processor has its instructions.
pub trait Isa: Copy {
    /// As many as leave their sums in registers: 4 or 6.
    const ROWS: usize;

    /// The dot product of each of `R` rows of digits with each column of `panel`, which is as deep.
    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R];

    /// The same for pairs of a high and a low digit. Of a pair's sums, only `128 × high + low` is defined.
    #[inline(always)]
    fn tile_of_pairs<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        self.tile(rows, panel)
    }
}

#[derive(Clone, Copy)]
struct Plain;

impl Isa for Plain {
    const ROWS: usize = 4;

    fn tile<const R: usize>(self, rows: &[[u8; 4]], panel: &[Quad]) -> [[i32; PANEL]; R] {
        let depth = rows.len() / R;
        let dot = |row: usize, column: usize| {
            let strip = &panel[column / STRIP * depth..][..depth];
            let levels = strip.iter().flat_map(|quad| quad[column % STRIP]);
            let digits = rows[row * depth..].as_flattened();
            levels.zip(digits).map(|(level, &digit)| i32::from(level) * i32::from(digit)).sum()
        };
        std::array::from_fn(|row| std::array::from_fn(|column| dot(row, column)))
    }
}
