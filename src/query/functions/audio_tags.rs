use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::structure;
use crate::audio::Tags;
use crate::error::Result;
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::udf::{Argument, AudioCall, Body, Function};
use crate::sources::reference::AudioRef;

pub const AUDIO_TAGS: Function = Function {
    name: "audio_tags",
    syntax: "audio_tags(audio)",
    description: "`{title, artist, album, date}`, as the file's tags have them. One that it lacks is NULL, as are all \
        in WAV and in a format that only ffmpeg reads.",
    example: "SELECT key, audio_tags(audio) AS tags FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[],
    returns: || row(Tags::default()).data_type().clone(),
    body: Body::Audio(|_, engine, _| Ok(Box::new(AudioTags(Arc::clone(engine))))),
};

struct AudioTags(Arc<Engine>);

impl AudioCall for AudioTags {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let resolver = Arc::clone(&self.0.resolver);
        self.0.workers().run(move || resolver.tags(&audio.source).map(row)).boxed()
    }
}

fn row(Tags { title, artist, album, date }: Tags) -> ArrayRef {
    let fields = [("title", title), ("artist", artist), ("album", album), ("date", date)];
    structure(fields.map(|(name, value)| (name, Arc::new(StringArray::from(vec![value])) as _)))
}
