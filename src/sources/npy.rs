//! NumPy arrays as nested Arrow lists.
//!
//! Shards of one corpus differ in width (`vad.npy` is float16 in old ones), so every float becomes
//! Float64 and every integer Int64. A complex number becomes a last axis of two.
//!
//! `npyz` parses the header. Its readers need the element type at compile time and keep Fortran order,
//! so the elements are converted here.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriterBuilder};

use crate::error::{Error, Result};

const MAX_AXES: usize = 8;
/// The longest header, which is also the limit of NumPy's own reader.
const MAX_HEADER_BYTES: usize = 10_000;
/// The most brackets in a header. A plain array's has two, and the parser's time doubles with each
/// nested one.
const MAX_BRACKETS: usize = 6;
/// The most lists in an array whose last axis is empty. It takes no bytes, so its size does not bound them.
const MAX_EMPTY_LISTS: u64 = 1 << 20;

/// The array in `file`, as the only row of the result, which may take `room` bytes.
pub fn parse(file: &[u8], room: usize) -> Result<ArrayRef> {
    let mut data = file;
    let bad =
        |cause: &dyn std::fmt::Display| Error::data(format!("not a readable NumPy array: {cause}"));
    check_header(file).map_err(|why| bad(&why))?;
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
    let max_elements = (room / size_of::<f64>()) as u64;
    if shape.len() > MAX_AXES || count > max_elements {
        return Err(bad(&format_args!(
            "its shape {shape:?} is over the limit of {MAX_AXES} axes and {max_elements} elements; a higher --memory allows up to 2²⁵"
        )));
    }
    if count > most || counts.any(|lists| lists > most.max(MAX_EMPTY_LISTS)) {
        return Err(bad(&format_args!(
            "its shape {shape:?} does not fit its {} bytes",
            data.len()
        )));
    }
    let (stride, stored_shape) = (width, header.shape());
    if dtype.type_char() == TypeChar::Complex {
        width /= 2;
        shape.push(2);
    }
    let elements = (0..count).flat_map(|index| {
        let at = match header.order() {
            Order::C => index as usize,
            Order::Fortran => fortran_index(index, stored_shape),
        };
        data[at * stride..][..stride].chunks(width)
    });

    let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
    let bits = elements.map(|bytes| match dtype.endianness() {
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

/// Refuses what the header's parser would take much memory or time over.
fn check_header(file: &[u8]) -> Result<(), &'static str> {
    let (len, rest) = match file.get(6..) {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => {
            (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest)
        }
        _ => return Ok(()),
    };
    let brackets = rest.iter().take(len).filter(|byte| b"([{".contains(byte)).count();
    match file.starts_with(b"\x93NUMPY") && (len > MAX_HEADER_BYTES || brackets > MAX_BRACKETS) {
        true => Err("its header is over the limit of length or nesting"),
        false => Ok(()),
    }
}

/// Pairs of seconds as a float64 array of `[N, 2]`, or of `(0,)` if there are none, as
/// WhisperSpeech has them.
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

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use arrow::datatypes::{DataType, Float64Type};
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    fn read(file: &[u8]) -> Result<ArrayRef> {
        parse(file, 1 << 20)
    }

    /// The lengths of the axes that have any lists, and the innermost values.
    fn flatten(mut array: ArrayRef) -> (Vec<u64>, Vec<f64>) {
        let mut shape = Vec::new();
        while let Some(lists) = array.as_list_opt::<i32>() {
            shape.extend(lists.offsets().lengths().next().map(|len| len as u64));
            array = Arc::clone(lists.values());
        }
        let values = arrow::compute::cast(&array, &DataType::Float64).unwrap();
        (shape, values.as_primitive::<Float64Type>().values().to_vec())
    }

    fn file(descr: &str, shape: &[u64], is_fortran: bool, data: &[u8]) -> Vec<u8> {
        let shape: String = shape.iter().map(|len| format!("{len},")).collect();
        let order = if is_fortran { "True" } else { "False" };
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape})}}\n");
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
            .concat()
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_dtype_and_order_gives_the_same_numbers(
            shape in prop::collection::vec(1..4_u64, 0..4),
            dtype in prop::sample::select(&["i1", "i2", "i4", "i8", "f2", "f4", "f8"][..]),
            (is_big, is_fortran) in any::<(bool, bool)>(),
            numbers in prop::collection::vec(any::<i8>(), 27),
        ) {
            let numbers = &numbers[..shape.iter().product::<u64>() as usize];
            let mut cells = (0..numbers.len() as u64).zip(numbers).collect_vec();
            if is_fortran {
                // The indices of a cell, from the last axis to the first.
                cells.sort_by_key(|&(at, _)| {
                    let index = |left: &mut u64, len: &u64| Some(std::mem::replace(left, *left / len) % len);
                    shape.iter().rev().scan(at, index).collect_vec()
                });
            }
            let data = cells.iter().flat_map(|&(_, &number)| {
                let mut bytes = match dtype {
                    "f2" => f16::from(number).to_le_bytes().to_vec(),
                    "f4" => f32::from(number).to_le_bytes().to_vec(),
                    "f8" => f64::from(number).to_le_bytes().to_vec(),
                    _ => i64::from(number).to_le_bytes()[..dtype[1..].parse().unwrap()].to_vec(),
                };
                if is_big {
                    bytes.reverse();
                }
                bytes
            });
            let descr = format!("{}{dtype}", if is_big { '>' } else { '<' });
            let file = file(&descr, &shape, is_fortran, &data.collect_vec());
            let expected = numbers.iter().map(|&number| f64::from(number)).collect();
            prop_assert_eq!(flatten(read(&file).unwrap()), (shape, expected));
            prop_assert!(read(&file[..file.len() - 1]).is_err());
        }

        #[test]
        fn a_shape_never_makes_more_than_the_file_holds(
            shape in prop::collection::vec(prop_oneof![0..3_u64, any::<u64>(), Just(1 << 32)], 0..10),
            data in prop::collection::vec(any::<u8>(), 0..16),
        ) {
            if let Ok(array) = read(&file("|u1", &shape, false, &data)) {
                prop_assert!(flatten(array).1.len() <= data.len());
            }
        }

        #[test]
        fn pairs_are_read_as_they_were_written(pairs in prop::collection::vec([0.0..1e5, 0.0..1e5], 0..9)) {
            let (_, numbers) = flatten(read(&of_pairs(&pairs).unwrap()).unwrap());
            prop_assert_eq!(numbers, pairs.as_flattened());
        }
    }
}
