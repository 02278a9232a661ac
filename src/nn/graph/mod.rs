//! A small builder of ONNX graphs, on which a model reads like its paper.

mod builder;
mod element;
mod layers;
mod matmul;
mod operators;
mod packed;
mod recurrent;

pub use self::builder::{Attribute, Dim, Graph, OWN_DOMAIN, VERSION, Value};
pub use self::element::{Element, Type};
pub use self::layers::{Conv, EPSILON, Layers};
pub use self::matmul::{Arithmetic, MatMul, Workload, transpose};
pub use self::recurrent::LstmWeights;
