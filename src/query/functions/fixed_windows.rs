use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::merge_segments::{MERGE_SEGMENTS, column};
use crate::error::{Error, Result};
use crate::query::engine::Engine;
use crate::query::options::Options;
use crate::query::settings::Settings;
use crate::query::udf::probe;
use crate::query::udf::{Argument, AudioCall, Body, Function};
use crate::segments::{Chunk, fixed_windows};
use crate::sources::reference::{AudioRef, Stretch};
use crate::sources::resolve::Info;

pub const FIXED_WINDOWS: Function = Function {
    name: "fixed_windows",
    syntax: "fixed_windows(audio, seconds [, options])",
    description: "Windows of that length, up to the first that reaches the end, as a list like \
        that of `merge_segments`.",
    example: "SELECT key, unnest(fixed_windows(audio, 5, {min_seconds: 1})) AS chunk FROM read_audio('corpus')",
    arguments: &[Argument::Audio],
    constants: &["seconds"],
    options: &[
        ("stride", "`seconds`", "From one window's start to the next"),
        ("min_seconds", "0", "Shorter windows are dropped"),
    ],
    returns: MERGE_SEGMENTS.returns,
    body: Body::Audio(bind),
};

struct FixedWindows {
    engine: Arc<Engine>,
    seconds: f64,
    stride: f64,
    min_seconds: f64,
}

fn bind(options: &Options, engine: &Arc<Engine>, _: &Settings) -> Result<Box<dyn AudioCall>> {
    let length = |name| options.number(name, 0.01..=1e7, "at least 0.01 seconds");
    let seconds = length("seconds")?
        .ok_or_else(|| Error::invalid(format!("expected {}", FIXED_WINDOWS.syntax)))?;
    Ok(Box::new(FixedWindows {
        engine: Arc::clone(engine),
        seconds,
        stride: length("stride")?.unwrap_or(seconds),
        min_seconds: options.seconds("min_seconds")?.unwrap_or(0.0),
    }))
}

/// The stretch's seconds. A slice truncates its times to frames, so where rounding would cost the
/// last window its last frame, this is the next number up.
fn length(stretch: Stretch, info: &Info) -> f64 {
    let last_frame = |stretch: Stretch| stretch.frames(info.frames, info.format.rate).end;
    let seconds = stretch.seconds(info.seconds());
    let end = stretch.start + seconds;
    match last_frame(Stretch { end: Some(end), ..stretch }) < last_frame(stretch) {
        true => end.next_up() - stretch.start,
        false => seconds,
    }
}

impl AudioCall for FixedWindows {
    fn evaluate(&self, audio: AudioRef, _: &Options) -> BoxFuture<'static, Result<ArrayRef>> {
        let Self { seconds, stride, min_seconds, .. } = *self;
        probe(&self.engine, &audio)
            .map_ok(move |info| {
                let windows = fixed_windows(length(audio.stretch, &info), seconds, stride);
                // A whole window can come out a rounding error short.
                let kept = windows.filter(|span| span.seconds() + 1e-9 >= min_seconds);
                column(&[Some(
                    kept.map(|span| (None, Chunk { span, segments: Vec::new() })).collect(),
                )])
            })
            .boxed()
    }
}
