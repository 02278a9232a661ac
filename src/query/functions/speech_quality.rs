use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::values::{floats, structure};
use crate::error::{About, Result};
use crate::models::dnsmos::{Dnsmos, Quality, Windows};
use crate::nn::{Loadable, ModelId};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::{Argument, AudioCall, Body, Cost, Function};
use crate::sources::reference::AudioRef;

pub const SPEECH_QUALITY: Function = Function {
    name: "speech_quality",
    syntax: "speech_quality(audio [, options])",
    description: "[How clean the speech sounds](curation.md#speech-quality), by DNSMOS P.835: `{overall, signal, background}`, \
        from 1 (bad) to 5.",
    example: "SELECT key FROM read_dataset('out') WHERE speech_quality(audio)['overall'] >= 3",
    arguments: &[Argument::Audio],
    constants: &[],
    options: &[(
        "windows",
        "`speechmos`",
        "Those that Microsoft's package scores, which miss parts of a clip of over 17 s; or `all`",
    )],
    returns: || row(Quality::default()).data_type().clone(),
    body: Body::Audio(bind),
};

struct SpeechQuality {
    engine: Arc<Engine>,
    dnsmos: Arc<Dnsmos>,
    windows: Windows,
}

fn bind(
    options: &Options,
    engine: &Arc<Engine>,
    settings: &Settings,
) -> Result<Box<dyn AudioCall>> {
    let windows =
        options.choice("windows", &[("speechmos", Windows::Speechmos), ("all", Windows::All)])?;
    Ok(Box::new(SpeechQuality {
        engine: Arc::clone(engine),
        dnsmos: Dnsmos::open(&engine.models.loader, &settings.pinned)?,
        windows: windows.unwrap_or(Windows::Speechmos),
    }))
}

impl AudioCall for SpeechQuality {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let (resolver, dnsmos, windows) =
            (Arc::clone(&self.engine.resolver), Arc::clone(&self.dnsmos), self.windows);
        let rate = move || {
            dnsmos
                .rate(&*resolver.long_samples(&audio, Dnsmos::RATE)?, windows)
                .map(row)
                .about(&audio.source.place)
        };
        self.engine.workers().run(rate).boxed()
    }

    fn cost(&self) -> Cost {
        Cost::one_by_one(&self.engine)
    }

    fn models(&self) -> Vec<ModelId> {
        vec![self.dnsmos.id().clone()]
    }

    fn load(&self) -> Result<()> {
        self.dnsmos.load()
    }
}

fn row(Quality { signal, background, overall }: Quality) -> ArrayRef {
    structure([
        ("overall", floats([overall])),
        ("signal", floats([signal])),
        ("background", floats([background])),
    ])
}
