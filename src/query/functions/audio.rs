use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::error::Result;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Function};
use crate::sources::reference::AudioRef;

pub const AUDIO: Function = Function {
    name: "audio",
    syntax: "audio(x)",
    description: "A reference to audio, from a path, a URL, the bytes of a file, or a Hugging Face \
        `{bytes, path}` or `{array, sampling_rate}`. Every function of audio takes those too.",
    example: "SELECT audio('talk.mp3')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: AudioRef::data_type,
    body: Body::Audio(|_, _, _| Ok(Box::new(Audio))),
};

/// Every function of audio has its argument made a reference, so nothing is left to do.
struct Audio;

impl AudioCall for Audio {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        std::future::ready(Ok(AudioRef::to_array([Some(&audio)]))).boxed()
    }
}
