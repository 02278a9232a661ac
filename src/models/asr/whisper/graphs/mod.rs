//! Whisper as graphs. Two hold the weights. The others reduce what those give on the device, so
//! that neither logits nor attention ever travel to the host.
//!
//! The graphs depend on the precision and not on the device, so a CPU can run those that a GPU gets.

mod alignment;
mod choice;
mod config;
mod transformer;

use std::path::Path;

pub use self::choice::Suppress;
pub use self::config::GraphConfig;
use crate::error::Result;
use crate::nn::Weights;
use crate::nn::graph::Dim::Named;
use crate::nn::graph::{Graph, Layers, Type, Workload};

pub const ENCODER: &str = "encoder.onnx";
pub const DECODER: &str = "decoder.onnx";
pub const DETECTION: &str = "detection.onnx";
pub const CHOICE: &str = "choice.onnx";
pub const TIMED_CHOICE: &str = "timed_choice.onnx";
pub const ALIGNMENT: &str = "alignment.onnx";
pub const REORDER: &str = "reorder.onnx";
pub const COPY: &str = "copy.onnx";

/// Writes the graphs into `folder`.
pub fn build(config: &GraphConfig, folder: &Path, weights: &Weights) -> Result<()> {
    let [many_rows, few_rows] =
        [Workload::ManyRows, Workload::FewRows].map(|rows| config.arithmetic.matmul(rows));
    let write = |name: &str, describe: &dyn Fn(&Graph) -> Result<()>| {
        Graph::write(&folder.join(name), describe)
    };
    write(ENCODER, &|g| config.encoder(&Layers::new(g, weights, many_rows)))?;
    write(DECODER, &|g| config.decoder(&Layers::new(g, weights, few_rows)))?;
    write(DETECTION, &|g| config.detection(g))?;
    write(CHOICE, &|g| config.choice(g))?;
    write(TIMED_CHOICE, &|g| config.timed_choice(g))?;
    write(ALIGNMENT, &|g| config.alignment(g))?;
    write(REORDER, &|g| reorder(config, g))?;
    write(COPY, &|g| copy(config, g))
}

/// Reorders the keys and values of the text for beam search, given the row that each new row continues.
fn reorder(config: &GraphConfig, g: &Graph) -> Result<()> {
    let parents = g.input(Type::I64, &[Named("parents")]);
    for _ in config.caches() {
        g.output(config.float(), config.text_input(g).gather(0, parents));
    }
    Ok(())
}

/// Copies keys and values of the audio. A graph is the one way to copy that works on any device.
fn copy(config: &GraphConfig, g: &Graph) -> Result<()> {
    for _ in config.caches() {
        g.output(config.float(), config.audio_input(g).apply("Identity"));
    }
    Ok(())
}
