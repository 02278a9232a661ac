//! Tensors in the host's memory or a GPU's.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use ort::memory::{Allocator, MemoryInfo};
use ort::value::{DynValue, PrimitiveTensorElementType, TensorElementType};
use ort::{AsPointer, sys};

use crate::error::{Error, Result};
use crate::nn::graph::{Element, Type};

/// A tensor whose data is its own, or is borrowed for `'a`.
pub struct Tensor<'a> {
    value: DynValue,
    data: PhantomData<&'a [u8]>,
    /// The vector that `value` points into, if the tensor was made from one.
    _owner: Option<Box<dyn Send + Sync>>,
}

impl<'a> Tensor<'a> {
    /// Lends `data` to a session as an input.
    pub fn lend<T: Element>(shape: &[usize], data: &'a [T]) -> Result<Self> {
        let start = data.as_ptr().cast_mut().cast();
        // SAFETY: `data` is borrowed for as long as the tensor lives, and a session only reads its inputs.
        unsafe { Self::over(&MemoryInfo::default(), start, size_of_val(data), T::TYPE, shape) }
    }

    /// An input that owns its `data`, and so can wait in a queue.
    pub fn new<T: Element>(shape: &[usize], mut data: Vec<T>) -> Result<Self> {
        let (start, bytes) = (data.as_mut_ptr().cast(), size_of_val(&*data));
        // SAFETY: the tensor keeps `data`, whose elements stay where they are when it is moved.
        let tensor = unsafe { Self::over(&MemoryInfo::default(), start, bytes, T::TYPE, shape) }?;
        Ok(Self { _owner: Some(Box::new(data)), ..tensor })
    }

    /// A tensor whose `shape` has an axis of length 0.
    pub fn empty(element: Type, shape: &[usize]) -> Result<Self> {
        // SAFETY: no byte is ever reached through the pointer.
        unsafe { Self::over(&MemoryInfo::default(), ptr::dangling_mut(), 0, element, shape) }
    }

    /// A tensor over memory that it does not own. Refuses a `shape` that needs more than `bytes`.
    ///
    /// # Safety
    /// That many bytes from `start` are in `memory`, and stay there for `'a`.
    unsafe fn over(
        memory: &MemoryInfo<'_>,
        start: *mut c_void,
        bytes: usize,
        element: Type,
        shape: &[usize],
    ) -> Result<Self> {
        let (shape, mut value) = (dimensions(shape), ptr::null_mut());
        // SAFETY: by the caller's promise; and the shape has the length that is passed with it.
        unsafe {
            ort::Error::result_from_status((ort::api().CreateTensorWithDataAsOrtValue)(
                memory.ptr(),
                start,
                bytes,
                shape.as_ptr(),
                shape.len(),
                code(element),
                &mut value,
            ))?;
            Self::own(value)
        }
    }

    /// # Safety
    /// `value` is a tensor that nothing else will release, and whose data lasts for `'a`.
    pub(super) unsafe fn own(value: *mut sys::OrtValue) -> Result<Self> {
        let value = NonNull::new(value).ok_or_else(|| Error::internal("a tensor is missing"))?;
        // SAFETY: by the caller's promise. `ort` wants an allocator only to keep it alive.
        let value = unsafe { DynValue::from_ptr(value, Some(&Allocator::default())) };
        Ok(Self { value, data: PhantomData, _owner: None })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.value.shape().iter().map(|&len| len as usize).collect()
    }

    /// The length of the last axis.
    pub fn width(&self) -> usize {
        self.value.shape().last().map_or(1, |&len| len as usize)
    }

    /// The elements, if they are in the host's memory.
    pub fn values<T: PrimitiveTensorElementType>(&self) -> Result<&[T]> {
        Ok(self.value.try_extract_tensor()?.1)
    }

    /// The f32 elements. Refuses NaN, since work would otherwise go on after an overflow, and give
    /// what only looks like a result.
    pub fn numbers(&self) -> Result<&[f32]> {
        let values = self.values::<f32>()?;
        match values.iter().any(|value| value.is_nan()) {
            false => Ok(values),
            true => Err(Error::data(
                "the model gave NaN; if it overflows at this precision, use --precision f32",
            )),
        }
    }

    pub(super) fn ptr(&self) -> *const sys::OrtValue {
        self.value.ptr()
    }
}

/// Memory on a session's device, whose parts graphs read and write in place.
pub struct Buffer {
    start: *mut u8,
    len: usize,
    element: Type,
    /// The owner of the memory. It frees that through the allocator, so it is dropped first.
    _whole: Tensor<'static>,
    allocator: Allocator,
}

// SAFETY: the pointer is to memory that the buffer owns, and that belongs to no thread.
unsafe impl Send for Buffer {}

impl Buffer {
    /// Allocates `len` elements. They are not cleared, so on the host they cost nothing until they are written.
    pub(super) fn new(mut allocator: Allocator, element: Type, len: usize) -> Result<Self> {
        let (shape, mut value, mut start) = (dimensions(&[len]), ptr::null_mut(), ptr::null_mut());
        // SAFETY: the shape has the length that is passed with it, and the new tensor is ours.
        let whole = unsafe {
            ort::Error::result_from_status((ort::api().CreateTensorAsOrtValue)(
                allocator.ptr_mut(),
                shape.as_ptr(),
                shape.len(),
                code(element),
                &mut value,
            ))?;
            let whole = Tensor::own(value)?;
            ort::Error::result_from_status((ort::api().GetTensorMutableData)(value, &mut start))?;
            whole
        };
        Ok(Self { start: start.cast(), len, element, _whole: whole, allocator })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The elements from `offset` on, as a tensor of `shape`.
    pub fn view(&self, offset: usize, shape: &[usize]) -> Result<Tensor<'_>> {
        let left = self.len.checked_sub(offset);
        let left = left.ok_or_else(|| Error::internal("a view starts past its buffer"))?;
        let size = self.element.size();
        let start = self.start.wrapping_add(offset * size).cast();
        // SAFETY: what is left of the buffer is in its allocator's memory, and is borrowed by the view.
        unsafe {
            Tensor::over(self.allocator.memory_info(), start, left * size, self.element, shape)
        }
    }
}

fn dimensions(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&len| len as i64).collect()
}

fn code(element: Type) -> sys::ONNXTensorElementDataType {
    match element {
        Type::F32 => TensorElementType::Float32,
        Type::F16 => TensorElementType::Float16,
        Type::U8 => TensorElementType::Uint8,
        Type::I8 => TensorElementType::Int8,
        Type::I64 => TensorElementType::Int64,
    }
    .into()
}
