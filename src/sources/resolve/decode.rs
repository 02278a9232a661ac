//! Deciding how much of a source to decode, and decoding it.
//!
//! A source is decoded whole, once, and its slices are read from the cache. But a few short slices
//! of a long source are decoded alone, until they have cost a share of what the whole would.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::attempt::{attempt, count};
use super::ffmpeg;
use super::pcm::{ExcerptCosts, Info, PagedSamples, Pcm};
use super::resolver::Resolver;
use super::stretches::decode_in_stretches;
use crate::audio::{AudioError, Decoder, MIX_FRAMES, Tags, decode_mono};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::sources::reference::{AudioRef, Source, Stretch};
use crate::storage::extent::is_read_error;
use crate::workers::check_wanted;

/// The length below which a source is always decoded whole.
const LONG_SECONDS: f64 = 300.0;
/// The share of a source that may be decoded slice by slice.
const EXCERPT_SHARE: f64 = 1.0 / 8.0;
/// What finding a slice is taken to cost, as a share of decoding the source.
const SEEK_SHARE: f64 = 1.0 / 256.0;
/// The bit rate for guessing the length of a file whose headers do not give it: 128 kbit/s.
const USUAL_BYTES_PER_SECOND: f64 = 16_000.0;

impl Resolver {
    /// The format and length of `source`: from headers or packet sizes where those are exact, and
    /// otherwise by decoding.
    pub fn info(&self, source: &Arc<Source>) -> Result<Info> {
        if let Some(info) = self.known_info(source) {
            return Ok(info);
        }
        match self.with_decoder(source, count)? {
            Some(info) => {
                self.infos.insert(source, info.clone());
                Ok(info)
            }
            None => Ok(self.whole_pcm(source, None, self.stamp(&source.place)?)?.info.clone()),
        }
    }

    /// Like [`Self::info`], but `None` if it would take any reading.
    pub fn known_info(&self, source: &Arc<Source>) -> Option<Info> {
        self.infos.get(source)
    }

    /// The tags of `source`.
    pub fn tags(&self, source: &Source) -> Result<Tags> {
        let (bytes, read_errors) = self.open(source)?.watch();
        let tags = catch_panic(|| Tags::read(bytes)).unwrap_or(Ok(Tags::default()));
        read_errors.take().map_or(Ok(tags?), Err)
    }

    /// Frees the decoded samples of the source of `audio`, which will not be wanted again.
    pub fn release(&self, audio: &AudioRef) {
        let Ok(stamp) = self.stamp(&audio.source.place) else { return };
        let count = self.known_info(&audio.source).map_or(0, |info| info.format.channels as u32);
        for channel in (0..count).map(Some).chain([None]) {
            self.pcm.remove(&(all_of(&audio.source, channel), stamp));
        }
    }

    /// Decoded samples that include those of `audio`.
    pub(super) fn pcm(&self, audio: &AudioRef) -> Result<Arc<Pcm>> {
        let AudioRef { source, stretch } = audio;
        let stamp = self.stamp(&source.place)?;
        if let Some(whole) = self.pcm.get(&(all_of(source, stretch.channel), stamp)) {
            return whole;
        }
        let excerpt = match *audio == all_of(source, stretch.channel) {
            true => None,
            false => {
                self.excerpts.get_or_compute(&(audio.clone(), stamp), || self.excerpt(audio))?
            }
        };
        excerpt.map_or_else(|| self.whole_pcm(source, stretch.channel, stamp), Ok)
    }

    fn whole_pcm(
        &self,
        source: &Arc<Source>,
        channel: Option<u32>,
        stamp: u64,
    ) -> Result<Arc<Pcm>> {
        self.pcm.get_or_compute(&(all_of(source, channel), stamp), || {
            match self.decode_whole(source, channel) {
                Err(error) if error.kind() != ErrorKind::Data => Err(error),
                decoded => Ok(decoded.map(Arc::new)),
            }
        })?
    }

    fn decode_whole(&self, source: &Arc<Source>, channel: Option<u32>) -> Result<Pcm> {
        self.decodes.fetch_add(1, Ordering::Relaxed);
        let decode = |decoder| self.decode(source, decoder, channel, 0..u64::MAX);
        // Several readers would pull a download or a compressed stream back and forth.
        let bytes = (!source.place.is_streamed()).then(|| self.open(source)).transpose()?;
        let shared = bytes.and_then(|bytes| {
            decode_in_stretches(&bytes, source.timeline(), channel, &self.pcm_pager)
        });
        let pcm = shared.map_or_else(|| self.with_decoder(source, decode), Ok)?;
        self.infos.insert(source, pcm.info.clone());
        Ok(pcm)
    }

    /// The samples of `audio` alone, unless it is better to decode all of its source.
    fn excerpt(&self, audio: &AudioRef) -> Result<Option<Arc<Pcm>>> {
        let AudioRef { source, stretch } = audio;
        let bytes = self.open(source)?;
        // Whatever is odd about a file is left to the decoding of the whole, which may use ffmpeg.
        let or_whole = |result| match result {
            Err(AudioError::Io(error)) if is_read_error(&error) => Err(Error::from(error)),
            result => Ok(result.unwrap_or(None)),
        };
        let history = self.excerpt_costs.get_or_compute(source, || {
            let counted = match attempt(bytes.clone(), source.timeline(), None, count) {
                Err(AudioError::Io(error)) if is_read_error(&error) => return Err(error.into()),
                counted => counted.ok().flatten(),
            };
            Ok(Arc::new(ExcerptCosts::new(counted.map(|info| info.seconds()))))
        })?;
        let total = history.seconds.unwrap_or(source.place.size as f64 / USUAL_BYTES_PER_SECOND);
        if total < LONG_SECONDS
            || history.spend(stretch.seconds(total) / total + SEEK_SHARE) > EXCERPT_SHARE
        {
            return Ok(None);
        }
        or_whole(attempt(bytes, source.timeline(), None, |mut decoder| {
            let wanted = stretch.frames(u64::MAX, decoder.format().rate);
            if history.seconds.is_some() {
                decoder.skip_to(wanted.start / MIX_FRAMES * MIX_FRAMES)?;
            }
            let Some(lead) = wanted.start.checked_sub(decoder.position()) else { return Ok(None) };
            history.spend(lead as f64 / f64::from(decoder.format().rate) / total);
            Ok(Some(Arc::new(self.decode(source, decoder, stretch.channel, wanted)?)))
        }))
    }

    /// Decodes the `wanted` frames of `channel`, and warns of what had to be mended.
    fn decode(
        &self,
        source: &Source,
        decoder: Decoder,
        channel: Option<u32>,
        wanted: Range<u64>,
    ) -> Result<Pcm, AudioError> {
        let (format, mut samples) = (decoder.format().clone(), self.pcm_pager.writer());
        let mixed = decode_mono(decoder, channel.map(|n| n as usize), wanted.clone(), |block| {
            check_wanted()?;
            Ok(samples.write(bytemuck::cast_slice(block))?)
        })?;
        let samples = PagedSamples(samples.finish().map_err(std::io::Error::from)?);
        let info = Info { format, frames: mixed.end };
        if !mixed.repairs.is_empty() {
            tracing::warn!("{}: {}", source.place, mixed.repairs.join("; "));
        }
        Ok(Pcm { info, first: wanted.start.min(mixed.end), samples })
    }

    /// Runs `work` on a decoder of `source`: a built-in one, or else one fed by ffmpeg.
    pub(super) fn with_decoder<T>(
        &self,
        source: &Source,
        work: impl Fn(Decoder) -> Result<T, AudioError>,
    ) -> Result<T> {
        let (bytes, timeline) = (self.open(source)?, source.timeline());
        let result = match attempt(bytes.clone(), timeline, None, &work) {
            Err(AudioError::Unsupported(what)) => {
                let (wave, codec) = ffmpeg::convert(bytes, timeline, &what)
                    .map_err(|error| error.about(&source.place))?;
                attempt(wave, timeline, Some(codec), &work)
            }
            result => result,
        };
        result.map_err(|error| match error {
            AudioError::Io(error) if is_read_error(&error) => Error::from(error),
            other => Error::data(other).about(&source.place),
        })
    }
}

fn all_of(source: &Arc<Source>, channel: Option<u32>) -> AudioRef {
    AudioRef { source: Arc::clone(source), stretch: Stretch { channel, ..Stretch::default() } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::{Container, encode};
    use crate::budget::Budget;

    #[test]
    fn a_panic_while_decoding_is_the_fault_of_that_recording_alone() {
        let resolver = Resolver::new(Budget(1 << 30));
        let file = encode(&[vec![0.5; 100]], 8000, 16, Container::Flac).unwrap();
        let audio = resolver.refer_to_blob(&file).unwrap();
        let error =
            resolver.with_decoder::<()>(&audio.source, |_| panic!("no such table")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data);
        assert!(error.to_string().ends_with("its decoder crashed (no such table)"), "{error}");
        assert_eq!(resolver.samples(&audio, 8000).unwrap(), [0.5; 100]);
    }
}
