//! A clip as a waveform and a player that holds its sound.

use std::fmt::Write;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use maud::{Markup, html};

use super::text::shorten;
use super::timeline::timeline;
use crate::audio::{OPUS_RATE, OpusQuality, encode_opus};
use crate::error::Result;
use crate::query::{Engine, Turns};
use crate::sources::Resolver;
use crate::sources::reference::AudioRef;

/// The most that is played of one clip. A second takes up to 8.2 kB of a page.
pub const SECONDS: f64 = 30.0;
const BARS: usize = 100;

/// A player for the first `seconds` of `audio`, with its speakers' `turns`. For audio that cannot be read, it shows the reason.
pub async fn player(
    audio: Option<AudioRef>,
    turns: Option<Turns>,
    seconds: f64,
    engine: &Engine,
) -> Result<Markup> {
    let Some(audio) = audio else { return Ok(html! {}) };
    let resolver = Arc::clone(&engine.resolver);
    match engine.workers().run(move || draw(&audio, turns, seconds, &resolver)).await {
        Err(error) if error.is_unreadable() => {
            Ok(html! { div.unplayable { (shorten(&error.to_string(), 300)) } })
        }
        player => player,
    }
}

fn draw(
    audio: &AudioRef,
    turns: Option<Turns>,
    seconds: f64,
    resolver: &Resolver,
) -> Result<Markup> {
    let start = AudioRef { stretch: audio.stretch.slice(0.0, seconds)?, ..audio.clone() };
    let samples = resolver.samples(&start, OPUS_RATE)?;
    let whole = audio.stretch.seconds(resolver.info(&audio.source)?.seconds());
    let sound =
        BASE64_STANDARD.encode(encode_opus(std::slice::from_ref(&samples), OpusQuality::Preview)?);
    Ok(html! {
        div.player {
            svg.wave viewBox={ "0 -100 " (BARS) " 200" } preserveAspectRatio="none" aria-hidden="true" {
                path d=(bars(&samples)) {}
            }
            @if let Some(turns) = &turns {
                (timeline(turns, seconds.min(whole)))
            }
            audio controls preload="metadata" src={ "data:audio/ogg;base64," (sound) } {}
            @if whole > seconds {
                small { (format!("the first {seconds:.0} s of {whole:.0} s")) }
            }
        }
    })
}

/// The waveform as an SVG path. Heights are the square roots of the peaks, so that a quiet clip both
/// has a shape and looks quiet.
fn bars(samples: &[f32]) -> String {
    let mut path = String::new();
    for bar in 0..BARS {
        let share = &samples[bar * samples.len() / BARS..(bar + 1) * samples.len() / BARS];
        let peak = share.iter().fold(0.0_f32, |peak, sample| peak.max(sample.abs()));
        let height = (100.0 * peak.sqrt()).clamp(2.0, 100.0) as u32;
        let _ = write!(path, "M{bar}.5 -{height}V{height}");
    }
    path
}
