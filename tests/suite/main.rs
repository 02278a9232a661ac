//! earrow as its users meet it: the binary in a scratch folder, and SQL through a session.
//!
//! These tests make their own audio. They fetch whisper-tiny, Silero and ONNX Runtime on first use.
//! Tests that are a query and its rows are in `tests/slt`, which `slt.rs` runs.
//! Comparisons with other programs on real corpora are in `tests/reference`.

mod api;
mod changes;
mod cli;
mod codecs;
mod commits;
mod conformance;
mod damage;
mod decoding;
mod derived;
mod exports;
mod features;
mod fields;
mod folders;
mod functions;
mod jobs;
mod limits;
mod manifests;
mod models;
mod printing;
mod publishing;
mod randomness;
mod recipes;
mod reruns;
mod revisions;
mod shards;
mod slt;
mod splits;
mod stops;
mod support;
mod transcribe;
