use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::structure;
use crate::audio::{Meter, Stats};
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const AUDIO_STATS: Function = Function {
    name: "audio_stats",
    syntax: "audio_stats(audio)",
    description: "`{loudness, peak, clipping, dc_offset, snr, bandwidth}`: [measures of quality](curation.md#measures), \
        over all channels unless one is chosen. What cannot be measured, as in silence, is NULL.",
    example: "SELECT key, s.loudness, s.snr, s.bandwidth\nFROM (SELECT key, audio_stats(audio) AS s FROM read_audio('corpus'))",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || row(&Stats::default()).data_type().clone(),
    body: Body::Audio(|_, engine, _| Ok(Box::new(AudioStats(Arc::clone(engine))))),
};

struct AudioStats(Arc<Engine>);

impl AudioCall for AudioStats {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let resolver = Arc::clone(&self.0.resolver);
        let measure = move || {
            let mut meter = None;
            resolver.stream_channels(&audio, |blocks, rate| {
                meter.get_or_insert_with(|| Meter::new(blocks.len(), rate)).push(blocks);
            })?;
            Ok(row(&meter.map(Meter::finish).unwrap_or_default()))
        };
        self.0.workers().run(measure).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}

fn row(stats: &Stats) -> ArrayRef {
    let fields = [
        ("loudness", stats.loudness),
        ("peak", stats.peak),
        ("clipping", stats.clipping),
        ("dc_offset", stats.dc_offset),
        ("snr", stats.snr),
        ("bandwidth", stats.bandwidth),
    ];
    structure(fields.map(|(name, value)| (name, Arc::new(Float64Array::from(vec![value])) as _)))
}
