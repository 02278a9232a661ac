//! Which inputs a causal convolution reads, when they come in pieces.
//!
//! EnCodec pads by reflection: before the first input, and after the last to fill the last stride.
//! The graph gathers each output's window by these positions, so it has no padding of its own, and
//! the first, middle and last pieces of a clip all go through the same one.

/// The geometry of a convolution that reads only the past.
#[derive(Clone, Copy)]
pub struct CausalConv {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The channels of its input.
    pub channels: usize,
}

impl CausalConv {
    /// The inputs before a piece that its outputs read, and which are carried from the last piece.
    pub fn carried(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1 - self.stride
    }

    /// Each output's window, for the `len` inputs that follow `done` others. Position 0 is a zero,
    /// then come the carried inputs, and then the new ones.
    ///
    /// A piece that is not the last is whole strides, and longer than what is carried.
    pub fn windows(&self, done: usize, len: usize) -> Vec<i64> {
        let (before, total) = (self.carried(), done + len);
        let after = len.next_multiple_of(self.stride) - len;
        // A clip too short to reflect is first lengthened with zeros.
        let last = (total - 1).max(before).max(after);
        let position = |padded: usize| {
            let input = padded.abs_diff(before);
            let input = input.min(2 * last - input);
            if input < total { (1 + before + input - done) as i64 } else { 0 }
        };
        let starts = (done..total).step_by(self.stride);
        starts
            .flat_map(|start| {
                (0..self.kernel).map(move |tap| position(start + tap * self.dilation))
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALVING: CausalConv = CausalConv { kernel: 4, stride: 2, dilation: 1, channels: 1 };

    #[test]
    fn a_clip_is_reflected_at_both_ends() {
        // Inputs a to e are at 3 to 7, and are padded to `c b a b c d e d`.
        assert_eq!(HALVING.windows(0, 5), [5, 4, 3, 4, 3, 4, 5, 6, 5, 6, 7, 6]);
        // One input is lengthened to `a 0 0`, and padded to `0 0 a 0`.
        assert_eq!(HALVING.windows(0, 1), [0, 0, 3, 0]);
    }

    #[test]
    fn a_later_piece_reads_what_was_carried() {
        // c and d are carried, at 1 and 2, and e is at 3.
        assert_eq!(HALVING.windows(4, 1), [1, 2, 3, 2]);
    }
}
