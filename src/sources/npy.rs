//! NumPy arrays as nested Arrow lists.
//!
//! Shards of one corpus differ in width (`vad.npy` is float16 in old ones), so every float becomes
//! Float64 and every integer Int64. A complex number becomes a last axis of two.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use crate::error::{Error, Result};

const MAX_AXES: usize = 8;
/// An array with an empty last axis takes no bytes, whatever its other axes claim.
const MAX_EMPTY_LISTS: u64 = 1 << 20;

/// The array in `file`, as the only row of the result.
pub fn parse(file: &[u8]) -> Result<ArrayRef> {
    let mut data = file;
    let bad =
        |cause: &dyn std::fmt::Display| Error::data(format!("not a readable NumPy array: {cause}"));
    let header = crate::error::catch_panic(|| NpyHeader::from_reader(&mut data))
        .map_err(|panic| bad(&panic))?;
    let header = header.map_err(|error| bad(&error))?;
    let DType::Plain(dtype) = header.dtype() else { return Err(bad(&"its dtype is structured")) };
    let mut shape = header.shape().to_vec();
    let mut width = dtype
        .num_bytes()
        .filter(|&width| width > 0)
        .ok_or_else(|| bad(&"it holds Python objects"))?;

    let mut counts = shape.iter().scan(1_u64, |count, &len| {
        *count = count.saturating_mul(len);
        Some(*count)
    });
    let most = (data.len() / width) as u64;
    let count = shape.iter().fold(1_u64, |count, &len| count.saturating_mul(len));
    if shape.len() > MAX_AXES
        || count > most
        || counts.any(|lists| lists > most.max(MAX_EMPTY_LISTS))
    {
        return Err(bad(&format_args!(
            "its shape {shape:?} does not fit its {} bytes",
            data.len()
        )));
    }
    let element = |index: usize| &data[index * width..][..width];
    let mut elements: Vec<&[u8]> = match header.order() {
        Order::C => (0..count as usize).map(element).collect(),
        Order::Fortran => (0..count).map(|index| element(fortran_index(index, &shape))).collect(),
    };
    if dtype.type_char() == TypeChar::Complex {
        width /= 2;
        elements = elements.into_iter().flat_map(|pair| pair.chunks(width)).collect();
        shape.push(2);
    }

    let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
    let bits = elements.iter().map(|bytes| match dtype.endianness() {
        Endianness::Big => bytes.iter().fold(0, append),
        _ => bytes.iter().rev().fold(0, append),
    });
    let spare_bits = 64_usize.saturating_sub(8 * width);
    let values: ArrayRef = match (dtype.type_char(), width) {
        (TypeChar::Bool, _) => Arc::new(bits.map(|bits| Some(bits != 0)).collect::<BooleanArray>()),
        (TypeChar::Uint, 8) => Arc::new(UInt64Array::from_iter_values(bits)),
        (TypeChar::Uint, _) => Arc::new(Int64Array::from_iter_values(bits.map(|bits| bits as i64))),
        (TypeChar::Int, _) => Arc::new(Int64Array::from_iter_values(
            bits.map(|bits| ((bits << spare_bits) as i64) >> spare_bits),
        )),
        (TypeChar::Float | TypeChar::Complex, 2 | 4 | 8) => {
            Arc::new(Float64Array::from_iter_values(bits.map(|bits| match width {
                2 => f16::from_bits(bits as u16).to_f64(),
                4 => f32::from_bits(bits as u32).into(),
                _ => f64::from_bits(bits),
            })))
        }
        _ => return Err(bad(&format_args!("its dtype {dtype} is not a number of up to 64 bits"))),
    };
    Ok((0..shape.len()).rev().fold(values, |values, axis| {
        let lists = shape[..axis].iter().product::<u64>() as usize;
        let offsets = OffsetBuffer::from_repeated_length(shape[axis] as usize, lists);
        Arc::new(ListArray::new(
            Field::new_list_field(values.data_type().clone(), true).into(),
            offsets,
            values,
            None,
        ))
    }))
}

/// Pairs of seconds as a float64 array of `[N, 2]`, or of `(0,)` if there are none, as WhisperSpeech has them.
pub fn of_pairs(pairs: &[[f64; 2]]) -> Result<Vec<u8>> {
    let (mut file, shape) = (Vec::new(), [pairs.len() as u64, 2]);
    let mut writer = npyz::WriteOptions::new()
        .default_dtype()
        .shape(&shape[..if pairs.is_empty() { 1 } else { 2 }])
        .writer(&mut file)
        .begin_nd()?;
    writer.extend(pairs.as_flattened().iter().copied())?;
    writer.finish()?;
    Ok(file)
}

/// Where the element that is `index`-th in row-major order is stored when the first axis runs fastest.
fn fortran_index(mut index: u64, shape: &[u64]) -> usize {
    shape.iter().rev().fold(0, |stored, &len| {
        let position = index % len;
        index /= len;
        stored * len + position
    }) as usize
}
