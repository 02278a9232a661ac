//! ONNX Runtime: its library, its sessions, and tensors that stay on their device between runs.

mod environment;
mod library;
mod operators;
mod session;
mod telemetry;
mod tensor;

pub use self::environment::Runtime;
pub use self::library::Build;
pub use self::operators::kernels;
pub use self::session::{Output, Provider, Purpose, Session};
pub use self::tensor::{Buffer, Tensor};
