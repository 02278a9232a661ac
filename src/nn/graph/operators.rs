//! ONNX's operators, as methods of the tensors of a graph under construction.

use std::ops::{Add, Div, Mul, Sub};

use earrow_kernels::Activation;

use super::builder::{Attribute, Graph, Value};
use super::element::Type;

impl<'g> Value<'g> {
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// Reshapes the tensor. In `shape`, 0 keeps an axis's length and -1 takes what is left.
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

    /// The part along `axis` from `start` up to `end`, which both count from the end if they are negative.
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

    /// Like [`Self::windows`] for a batch of one, on the CPU. It copies once, and so takes half the memory.
    pub fn gathered_windows(self, kernel: usize, stride: usize) -> Self {
        let g = self.graph;
        let end = self.apply("Shape").gather(0, g.scalar(1_i64)) - g.scalar(kernel as i64 - 1);
        let starts = g.op("Range", &[g.scalar(0_i64), end, g.scalar(stride as i64)], &[]);
        let taps = starts.reshape(&[-1, 1]) + g.ints(&Vec::from_iter(0..kernel as i64));
        self.gather(1, taps).reshape(&[0, 0, -1])
    }

    pub fn cast(self, element: Type) -> Self {
        self.graph.op("Cast", &[self], &[("to", Attribute::Int(element as usize))])
    }

    /// Applies an operator that has one input.
    pub fn apply(self, operator: &str) -> Self {
        self.graph.op(operator, &[self], &[])
    }

    /// Applies an operator that has two inputs, of which `other` is the second.
    pub fn with(self, operator: &str, other: Value<'g>) -> Self {
        self.graph.op(operator, &[self, other], &[])
    }

    /// Applies one of the `Reduce…` operators, which leaves `axis` with length 1.
    pub fn reduce(self, operator: &str, axis: i64) -> Self {
        self.with(operator, self.graph.ints(&[axis]))
    }

    /// The softmax over the last axis.
    pub fn softmax(self) -> Self {
        self.apply("Softmax")
    }

    /// Leaky ReLU with PyTorch's default slope.
    pub fn leaky_relu(self) -> Self {
        self.graph.op("LeakyRelu", &[self], &[("alpha", Attribute::Float(0.01))])
    }

    pub fn gelu(self) -> Self {
        self.apply("com.microsoft.Gelu")
    }

    pub fn activate(self, activation: Activation) -> Self {
        match activation {
            Activation::None => self,
            Activation::Gelu => self.gelu(),
            // It is x times the logistic function of alpha times x.
            Activation::Silu => self.graph.op(
                "com.microsoft.QuickGelu",
                &[self],
                &[("alpha", Attribute::Float(1.0))],
            ),
            Activation::Relu => self.apply("Relu"),
            Activation::Glu => {
                let [values, gates] = self.split();
                values * gates.apply("Sigmoid")
            }
        }
    }

    /// Divides the last axis into `N` equal parts.
    pub fn split<const N: usize>(self) -> [Self; N] {
        let attributes = [("axis", Attribute::Axis(-1)), ("num_outputs", Attribute::Int(N))];
        self.graph.ops("Split", &[self], &attributes)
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
