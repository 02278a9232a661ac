//! Writing an ONNX graph, node by node.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use half::f16;
use half::vec::HalfFloatVecExt;
use prost::Message;

use super::element::{Element, Type};
use crate::error::{About, Result};
use crate::nn::proto;

/// Part of a cached graph's name. Raise it with every change to what any graph holds.
pub const VERSION: u32 = 9;
/// The ONNX domain of earrow's own operators.
pub const OWN_DOMAIN: &str = "earrow";
const OPSET: i64 = 20;
const IR_VERSION: i64 = 9;
/// Larger constants go to a file of their own, which is mapped and has no 2 GB limit.
const INLINE_BYTES: usize = 1024;
const PAGE_BYTES: u64 = 4096;

/// The length of an axis of an input.
#[derive(Clone, Copy)]
pub enum Dim {
    Fixed(usize),
    /// Axes of one name are equally long.
    Named(&'static str),
    Any,
}

#[derive(Clone, Copy)]
pub enum Attribute<'a> {
    Int(usize),
    /// An axis, which counts from the end if it is negative.
    Axis(i64),
    Float(f32),
    Ints(&'a [i64]),
    Text(&'a str),
}

/// A tensor in a [`Graph`].
#[derive(Clone, Copy)]
pub struct Value<'g> {
    pub(super) graph: &'g Graph,
    /// 0 is an optional input that is left out.
    id: usize,
}

impl Value<'_> {
    fn name(&self) -> String {
        if self.id == 0 { String::new() } else { format!("v{}", self.id) }
    }

    fn info(&self, element: Type, shape: Option<proto::Shape>) -> proto::ValueInfo {
        let tensor_type = Some(proto::TensorType { elem_type: element as i32, shape });
        proto::ValueInfo { name: self.name(), r#type: Some(proto::Type { tensor_type }) }
    }
}

/// A graph under construction. Its weights go to disk as they are added.
pub struct Graph {
    path: PathBuf,
    proto: RefCell<proto::Graph>,
    values: Cell<usize>,
    /// The file of weights, or the first error in writing it, which [`Graph::save`] reports.
    weights: RefCell<io::Result<File>>,
}

impl Graph {
    /// Saves the graph that `describe` makes at `path`, with its weights beside it.
    pub fn write(path: &Path, describe: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let graph = Self::new(path);
        describe(&graph).and_then(|()| graph.save())
    }

    fn new(path: &Path) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Self {
            path: path.into(),
            proto: RefCell::new(proto::Graph { name, ..Default::default() }),
            values: Cell::new(0),
            weights: RefCell::new(File::create(path.with_extension("weights"))),
        }
    }

    /// Adds the next input.
    pub fn input(&self, element: Type, shape: &[Dim]) -> Value<'_> {
        let dim = shape.iter().map(|dim| match *dim {
            Dim::Fixed(len) => proto::Dimension { dim_value: Some(len as i64), dim_param: None },
            Dim::Any => proto::Dimension::default(),
            Dim::Named(name) => proto::Dimension { dim_value: None, dim_param: Some(name.into()) },
        });
        let value = self.new_value();
        let info = value.info(element, Some(proto::Shape { dim: dim.collect() }));
        self.proto.borrow_mut().input.push(info);
        value
    }

    /// Adds the next output.
    pub fn output(&self, element: Type, value: Value<'_>) {
        self.proto.borrow_mut().output.push(value.info(element, None));
    }

    pub fn constant<T: Element>(&self, shape: &[usize], values: &[T]) -> Value<'_> {
        debug_assert_eq!(shape.iter().product::<usize>(), values.len());
        self.initializer(T::TYPE, shape, bytemuck::cast_slice(values))
    }

    /// A constant of the floating-point type `element`.
    pub fn floats(&self, element: Type, shape: &[usize], values: &[f32]) -> Value<'_> {
        if element != Type::F16 {
            return self.constant(shape, values);
        }
        let halves = Vec::<f16>::from_f32_slice(values).reinterpret_into();
        self.initializer(element, shape, bytemuck::cast_slice(&halves))
    }

    fn initializer(&self, element: Type, shape: &[usize], bytes: &[u8]) -> Value<'_> {
        let value = self.new_value();
        let dims = shape.iter().map(|&len| len as i64).collect();
        let mut tensor = proto::Tensor {
            name: value.name(),
            dims,
            data_type: element as i32,
            ..Default::default()
        };
        match bytes {
            bytes if bytes.len() <= INLINE_BYTES => tensor.raw_data = bytes.into(),
            bytes => (tensor.data_location, tensor.external_data) = (1, self.write_weights(bytes)),
        }
        self.proto.borrow_mut().initializer.push(tensor);
        value
    }

    pub fn ints(&self, values: &[i64]) -> Value<'_> {
        self.constant(&[values.len()], values)
    }

    pub fn scalar<T: Element>(&self, value: T) -> Value<'_> {
        self.constant(&[], &[value])
    }

    pub fn concat(&self, values: &[Value<'_>], axis: usize) -> Value<'_> {
        self.op("Concat", values, &[("axis", Attribute::Int(axis))])
    }

    /// Stands in for an optional input.
    pub fn absent(&self) -> Value<'_> {
        Value { graph: self, id: 0 }
    }

    /// Adds an operator with one output. One outside ONNX is named with its domain: `com.microsoft.Gelu`.
    pub fn op(
        &self,
        operator: &str,
        inputs: &[Value<'_>],
        attributes: &[(&str, Attribute<'_>)],
    ) -> Value<'_> {
        let [output] = self.ops(operator, inputs, attributes);
        output
    }

    /// Adds an operator with `N` outputs.
    pub fn ops<const N: usize>(
        &self,
        operator: &str,
        inputs: &[Value<'_>],
        attributes: &[(&str, Attribute<'_>)],
    ) -> [Value<'_>; N] {
        let outputs = std::array::from_fn(|_| self.new_value());
        let (domain, op_type) = operator.rsplit_once('.').unwrap_or(("", operator));
        self.proto.borrow_mut().node.push(proto::Node {
            input: inputs.iter().map(Value::name).collect(),
            output: outputs.iter().map(Value::name).collect(),
            op_type: op_type.into(),
            domain: domain.into(),
            attribute: attributes.iter().map(|(name, value)| value.to_proto(name)).collect(),
        });
        outputs
    }

    fn save(self) -> Result<()> {
        self.weights.into_inner().about(self.path.with_extension("weights").display())?;
        let opset = |domain: &str, version| proto::OperatorSet { domain: domain.into(), version };
        let graph = self.proto.into_inner();
        let is_own = graph.node.iter().any(|node| node.domain == OWN_DOMAIN);
        let mut opset_import = vec![opset("", OPSET), opset("com.microsoft", 1)];
        opset_import.extend(is_own.then(|| opset(OWN_DOMAIN, 1)));
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "earrow".into(),
            graph: Some(graph),
            opset_import,
        };
        std::fs::write(&self.path, model.encode_to_vec()).about(self.path.display())
    }

    fn new_value(&self) -> Value<'_> {
        self.values.update(|count| count + 1);
        Value { graph: self, id: self.values.get() }
    }

    fn write_weights(&self, bytes: &[u8]) -> Vec<proto::KeyValue> {
        let mut weights = self.weights.borrow_mut();
        let Ok(file) = &mut *weights else { return Vec::new() };
        let mut append = || {
            let offset = file.stream_position()?.next_multiple_of(PAGE_BYTES);
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(bytes).map(|()| offset)
        };
        let offset = append().map_err(|error| *weights = Err(error)).unwrap_or(0);
        let location = self.path.with_extension("weights");
        let location = location.file_name().unwrap_or_default().to_string_lossy().into();
        [
            ("location", location),
            ("offset", offset.to_string()),
            ("length", bytes.len().to_string()),
        ]
        .map(|(key, value)| proto::KeyValue { key: key.into(), value })
        .into()
    }
}

impl Attribute<'_> {
    fn to_proto(self, name: &str) -> proto::Attribute {
        let named = proto::Attribute { name: name.into(), ..Default::default() };
        match self {
            Self::Int(n) => Self::Axis(n as i64).to_proto(name),
            Self::Axis(n) => {
                proto::Attribute { r#type: proto::Attribute::INT, i: Some(n), ..named }
            }
            Self::Float(x) => {
                proto::Attribute { r#type: proto::Attribute::FLOAT, f: Some(x), ..named }
            }
            Self::Ints(ints) => {
                proto::Attribute { r#type: proto::Attribute::INTS, ints: ints.into(), ..named }
            }
            Self::Text(text) => {
                proto::Attribute { r#type: proto::Attribute::STRING, s: Some(text.into()), ..named }
            }
        }
    }
}
