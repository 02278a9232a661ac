//! The machinery under every model: checkpoints, the graph builder, ONNX Runtime, devices, memory
//! and batching. Nothing here knows any one model.
//!
//! The [`Loader`] finds a model's [`Checkpoint`] and chooses its devices, which gives a
//! [`PlacedModel`]. The model builds its [`graph`]s from the checkpoint's weights, and runs them
//! through a [`Batcher`]: as a [`BatchModel`] of its own, or as a [`GraphRunner`].

mod batcher;
mod checkpoint;
mod cuda;
mod device;
pub mod graph;
mod id;
mod lazy;
mod loader;
mod memory;
mod model;
mod names;
mod onnx;
mod opened;
mod proto;
mod runner;
pub mod runtime;
mod sizing;
mod trial;
mod weights;

pub use self::batcher::{Batch, BatchModel, Batcher, Priority};
pub use self::checkpoint::Checkpoint;
pub use self::device::Device;
pub use self::id::{ModelId, Precision};
pub use self::lazy::Lazy;
pub use self::loader::{Loader, ModelRequest};
pub use self::memory::ModelMemory;
pub use self::model::{Loadable, PlacedModel};
pub use self::names::ShortName;
pub use self::runner::{GraphRunner, check_length};
pub use self::sizing::BatchCost;
pub use self::trial::{Probe, TrialOutput};
pub use self::weights::{Weight, Weights};
