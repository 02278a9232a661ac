//! Speaker embeddings: GE2E, SpeechBrain's x-vector, or any graph from a waveform or a filter bank to a vector.

mod exported;
mod ge2e;
mod x_vector;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::ge2e::WEIGHTS as GE2E;
use super::family::{Family, Open};
use crate::audio::{Ge2eMel, XVectorMel};
use crate::error::{Error, Result};
use crate::nn::graph::{Layers, MatMul};
use crate::nn::{
    Checkpoint, GraphRunner, Lazy, Loadable, Loader, ModelId, ModelRequest, PlacedModel, Precision,
    Probe, TrialOutput,
};
use crate::speakers::unit;

pub const FAMILY: Family = Family {
    name: "speaker",
    short_names: &[
        (GE2E.name, GE2E.name),
        ("wespeaker", "Wespeaker/wespeaker-voxceleb-resnet34-LM/voxceleb_resnet34_LM.onnx"),
    ],
    includes: |checkpoint| Ok(Kind::of(checkpoint)?.is_some()),
    open: Open::Other(|loader, name| {
        Ok(SpeakerEncoder::open(loader, name, Some(Precision::F32), &[])?)
    }),
};

/// The lowest cosine of two long stretches of one speaker, by GE2E.
pub const GE2E_THRESHOLD: f32 = 0.85;
/// Where the repositories of onnx-community have their graph.
const REPOSITORY_GRAPH: &str = "onnx/model.onnx";

pub struct SpeakerEncoder {
    model: PlacedModel,
    kind: Kind,
    loaded: Lazy<Loaded>,
}

enum Kind {
    Ge2e,
    XVector,
    Exported(PathBuf),
}

impl Kind {
    fn of(checkpoint: &Checkpoint) -> Result<Option<Self>> {
        Ok(match checkpoint.onnx() {
            Some(graph) => Some(Self::Exported(graph.into())),
            None if checkpoint.name() == GE2E.name => Some(Self::Ge2e),
            None if checkpoint.find(x_vector::WEIGHTS)?.is_some() => Some(Self::XVector),
            // Repositories of all kinds have a graph there, so the name must tell what it is for.
            None if !checkpoint.is_local() && checkpoint.name().contains("speaker") => {
                checkpoint.find(REPOSITORY_GRAPH)?.map(Self::Exported)
            }
            None => None,
        })
    }
}

/// The graph, and what makes its input.
struct Loaded(GraphRunner, Frontend);

enum Frontend {
    Ge2e(Ge2eMel),
    XVector(XVectorMel),
    Exported(exported::Input),
}

impl SpeakerEncoder {
    pub const RATE: u32 = Ge2eMel::RATE;

    /// Opens the model `name`. Only GE2E has another `precision` than f32.
    pub fn open(
        loader: &Loader,
        name: &str,
        precision: Option<Precision>,
        pinned: &[ModelId],
    ) -> Result<Arc<Self>> {
        loader.open(ModelRequest { name, precision, variant: 0, pinned }, |model| {
            let kind = Kind::of(&model.checkpoint)?.ok_or_else(|| {
                Error::invalid(format!(
                    "the model {} has no {}; give ge2e, an x-vector, or the path of an .onnx file",
                    model.id.name,
                    x_vector::WEIGHTS
                ))
            })?;
            Ok(Arc::new(Self { model, kind, loaded: Lazy::new() }))
        })
    }

    /// Whether it is a ready graph, which may want any rate.
    pub fn is_onnx(&self) -> bool {
        matches!(self.kind, Kind::Exported(_))
    }

    /// The lowest cosine of two long stretches of one speaker, if that is known. That of exported
    /// graphs is usual for those that are trained with an angular margin, as WeSpeaker's are.
    pub fn threshold(&self) -> Option<f32> {
        match self.kind {
            Kind::Ge2e => Some(GE2E_THRESHOLD),
            Kind::XVector => None,
            Kind::Exported(_) => Some(0.5),
        }
    }

    /// The unit vector for `samples` at `rate`.
    pub fn embed(&self, samples: Vec<f32>, rate: u32) -> Result<Vec<f32>> {
        let Loaded(runner, frontend) = &*self.loaded()?;
        let vector = match frontend {
            Frontend::Ge2e(mel) => ge2e::embed(runner, mel, samples)?,
            Frontend::XVector(mel) => x_vector::embed(runner, mel, &samples)?,
            Frontend::Exported(input) => input.embed(runner, vec![samples], rate)?.concat(),
        };
        Ok(unit(vector))
    }

    /// The unit vector for each of `pieces`, which last up to about two seconds at [`Self::RATE`].
    pub fn embed_pieces(&self, pieces: Vec<Vec<f32>>) -> Result<Vec<Vec<f32>>> {
        let Loaded(runner, frontend) = &*self.loaded()?;
        let vectors = match frontend {
            Frontend::Ge2e(mel) => ge2e::embed_pieces(runner, mel, pieces),
            Frontend::XVector(mel) => {
                pieces.iter().map(|piece| x_vector::embed(runner, mel, piece)).collect()
            }
            Frontend::Exported(input) => input.embed(runner, pieces, Self::RATE),
        };
        Ok(vectors?.into_iter().map(unit).collect())
    }

    fn loaded(&self) -> Result<Arc<Loaded>> {
        self.loaded.get_or_load(|| {
            let (model, graph) = (&self.model, &self.build()?);
            Ok(match self.kind {
                Kind::Ge2e => Loaded(
                    GraphRunner::load_for(model, graph, ge2e::WORK_BYTES)?,
                    Frontend::Ge2e(Ge2eMel::default()),
                ),
                Kind::XVector => {
                    Loaded(GraphRunner::load(model, graph)?, Frontend::XVector(XVectorMel::new()))
                }
                Kind::Exported(_) => {
                    let runner = GraphRunner::load(model, graph)?;
                    let input = exported::Input::of(&runner, &model.id.name)?;
                    Loaded(runner, Frontend::Exported(input))
                }
            })
        })
    }
}

impl Loadable for SpeakerEncoder {
    fn id(&self) -> &ModelId {
        &self.model.id
    }

    fn build(&self) -> Result<PathBuf> {
        let (file, matmul, describe): (_, _, fn(&Layers<'_>) -> Result<()>) = match &self.kind {
            Kind::Ge2e => (GE2E.member, self.model.arithmetic.recurrent_matmul(), ge2e::describe),
            Kind::XVector => (x_vector::WEIGHTS, MatMul::F32, x_vector::describe),
            Kind::Exported(graph) => return Ok(graph.clone()),
        };
        self.model.cached_graph(
            "",
            |checkpoint| Ok(vec![checkpoint.file(file)?]),
            |g, weights| describe(&Layers::new(g, weights, matmul)),
        )
    }

    fn load(&self) -> Result<()> {
        self.loaded().map(drop)
    }
}

impl Probe for SpeakerEncoder {
    fn probe(self: Arc<Self>, samples: Vec<f32>) -> Result<TrialOutput> {
        self.embed(samples, Self::RATE).map(TrialOutput::Vector)
    }
}
