//! The tensors of a graph under construction, and the operators on them.

use std::ops::{Add, Div, Mul, Sub};

use super::{Attribute, Graph, Type, proto};

/// A tensor in a [`Graph`].
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub(super) graph: &'g Graph,
    /// 0 is an optional input that is left out.
    pub(super) id: usize,
}

impl<'g> Value<'g> {
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// In `shape`, 0 keeps an axis's length and -1 takes what is left.
    pub fn reshape(self, shape: &[i64]) -> Self {
        self.with("Reshape", self.graph.ints(shape))
    }

    pub fn transpose(self, order: &[i64]) -> Self {
        self.graph.op("Transpose", &[self], &[("perm", Attribute::Ints(order))])
    }

    pub fn matmul(self, other: Value<'g>) -> Self {
        self.with("MatMul", other)
    }

    /// The slices along `axis` that `indices` name.
    pub fn gather(self, axis: usize, indices: Value<'g>) -> Self {
        self.graph.op("Gather", &[self, indices], &[("axis", Attribute::Int(axis))])
    }

    /// Along `axis`, from `start` up to `end`, which both count from the end if they are negative.
    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        let g = self.graph;
        g.op("Slice", &[self, g.ints(&[start]), g.ints(&[end]), g.ints(&[axis])], &[])
    }

    /// From `[batch, time, width]` to the windows of a convolution, each with its `kernel` rows side by side.
    pub fn windows(self, kernel: usize, stride: usize) -> Self {
        let g = self.graph;
        let tap = |tap: i64| {
            let end = Some(tap + 1 - kernel as i64).filter(|&end| end < 0).unwrap_or(i64::MAX);
            let bounds = [tap, end, 1, stride as i64].map(|bound| g.ints(&[bound]));
            g.op("Slice", &[&[self], &bounds[..]].concat(), &[])
        };
        g.concat(&(0..kernel as i64).map(tap).collect::<Vec<_>>(), 2)
    }

    pub fn cast(self, element: Type) -> Self {
        self.graph.op("Cast", &[self], &[("to", Attribute::Int(element as usize))])
    }

    /// An operator that takes only this.
    pub fn apply(self, operator: &str) -> Self {
        self.graph.op(operator, &[self], &[])
    }

    /// An operator that takes this and `other`.
    pub fn with(self, operator: &str, other: Value<'g>) -> Self {
        self.graph.op(operator, &[self, other], &[])
    }

    /// One of the `Reduce…` operators, which leaves `axis` with length 1.
    pub fn reduce(self, operator: &str, axis: i64) -> Self {
        self.with(operator, self.graph.ints(&[axis]))
    }

    /// Over the last axis.
    pub fn softmax(self) -> Self {
        self.apply("Softmax")
    }

    pub fn gelu(self) -> Self {
        self.apply("com.microsoft.Gelu")
    }

    pub(super) fn name(&self) -> String {
        if self.id == 0 { String::new() } else { format!("v{}", self.id) }
    }

    pub(super) fn info(&self, element: Type, shape: Option<proto::Shape>) -> proto::ValueInfo {
        let tensor_type = Some(proto::TensorType { elem_type: element as i32, shape });
        proto::ValueInfo { name: self.name(), r#type: Some(proto::Type { tensor_type }) }
    }
}

macro_rules! elementwise {
    ($($operator:ident::$method:ident),*) => {$(
        impl<'g> $operator for Value<'g> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(stringify!($operator), other)
            }
        }
    )*};
}

elementwise!(Add::add, Sub::sub, Mul::mul, Div::div);
