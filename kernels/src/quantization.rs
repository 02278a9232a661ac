//! The two ways in which a product is quantized.

/// The bits of a product's activations and of its weights.
///
/// AVX2 adds two products of an activation and a weight in 16 bits, so the two have 15 bits between
/// them. Wider activations are split into a high and a low part, which are multiplied separately.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantization {
    /// 8-bit activations and 7-bit weights.
    A8W7 = 1,
    /// 14-bit activations, as two parts of 7, and 8-bit weights: twice the arithmetic, and no more to read.
    A14W8 = 2,
}

impl Quantization {
    /// The bytes that each activation is split into.
    pub fn parts(self) -> usize {
        self as usize
    }

    /// The largest magnitude of a quantized weight.
    pub(crate) fn max_weight(self) -> f32 {
        if self == Self::A8W7 { 63.0 } else { 127.0 }
    }

    /// The largest quantized activation. The smallest is 0.
    pub(crate) fn max_activation(self) -> f32 {
        if self == Self::A8W7 { 255.0 } else { 16_383.0 }
    }
}
