//! The types of tensors' elements.

/// A type of tensor element, with its number in `TensorProto.DataType`.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    I64 = 7,
    F16 = 10,
}

impl Type {
    /// The bytes of one element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::F16 => 2,
            Self::F32 => 4,
            Self::I64 => 8,
        }
    }
}

/// The Rust type of a [`Type`].
pub trait Element: bytemuck::Pod + Send + Sync {
    const TYPE: Type;
}

macro_rules! elements {
    ($($rust:ty: $element:ident),*) => {$(
        impl Element for $rust {
            const TYPE: Type = Type::$element;
        }
    )*};
}

elements!(f32: F32, u8: U8, i8: I8, i64: I64);
