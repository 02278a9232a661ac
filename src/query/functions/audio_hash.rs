use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use twox_hash::XxHash3_128;

use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const AUDIO_HASH: Function = Function {
    name: "audio_hash",
    syntax: "audio_hash(audio)",
    description: "A hash of the sound: the same in any lossless container, whatever its tags and sample width. \
        A copy that was resampled, turned up or coded lossily has another. It is the XXH3-128, in hexadecimal, \
        of the rate as a UInt32 and then `samples(audio)`, all little-endian.",
    example: "SELECT audio_hash(audio) AS sound, count(*) FROM read_audio('corpus') GROUP BY sound",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || DataType::Utf8,
    body: Body::Audio(|_, engine, _| Ok(Box::new(AudioHash(Arc::clone(engine))))),
};

struct AudioHash(Arc<Engine>);

impl AudioCall for AudioHash {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let resolver = Arc::clone(&self.0.resolver);
        let hash = move || {
            let (rate, mut hasher) = (resolver.rate(&audio)?, XxHash3_128::new());
            hasher.write(&rate.to_le_bytes());
            resolver.stream(&audio, rate, |block| {
                // Adding zero makes the two zeros of a float one.
                let bytes = block.iter().map(|sample| (sample + 0.0).to_le_bytes()).collect_vec();
                hasher.write(bytes.as_flattened());
                Ok(())
            })?;
            Ok(Arc::new(StringArray::from(vec![format!("{:032x}", hasher.finish_128())])) as _)
        };
        self.0.workers().run(hash).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::Decoding
    }
}
