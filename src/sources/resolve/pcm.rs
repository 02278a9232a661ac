//! Decoded audio. A source is decoded whole, once, and every slice of it is read from the cache.

use std::borrow::Cow;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::{Resolver, ffmpeg, whole};
use crate::audio::{AudioError, Decoder, Format, Resampler, Samples, decode_mono};
use crate::budget::too_large;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::sources::extent::Extent;
use crate::sources::pages::Pages;
use crate::sources::reference::{AudioRef, Source};
use crate::workers::check_wanted;

/// Frames read from the cache at a time.
const BLOCK: u64 = 1 << 16;
const WIDTH: u64 = size_of::<f32>() as u64;
/// A longer clip is read by a model window by window.
const HELD_SECONDS: f64 = 60.0;

/// A source's format and exact length.
#[derive(Clone, Debug)]
pub struct Info {
    pub format: Format,
    pub frames: u64,
}

impl Info {
    pub fn seconds(&self) -> f64 {
        self.frames as f64 / f64::from(self.format.rate)
    }
}

/// One channel, or the mix of all, at the source's rate.
pub struct Pcm {
    info: Info,
    samples: Paged,
}

impl Pcm {
    pub fn weight(&self) -> u64 {
        self.samples.0.weight()
    }

    fn read(&self, frames: Range<u64>, into: &mut Vec<f32>) -> Result<()> {
        check_wanted()?;
        Ok(self.samples.read_into(frames, into)?)
    }
}

/// Samples that are on disk as far as the cache has no room for them.
struct Paged(Arc<Pages>);

impl Paged {
    fn read_into(&self, frames: Range<u64>, into: &mut Vec<f32>) -> io::Result<()> {
        into.resize((frames.end - frames.start) as usize, 0.0);
        let mut bytes = whole(&self.0).slice(frames.start * WIDTH, into.len() as u64 * WIDTH);
        bytes.read_exact(bytemuck::cast_slice_mut(into))
    }
}

impl Samples for Paged {
    fn count(&self) -> usize {
        (self.0.len() / WIDTH) as usize
    }

    fn read(&self, span: Range<usize>) -> io::Result<Cow<'_, [f32]>> {
        let mut samples = Vec::new();
        self.read_into(span.start as u64..span.end as u64, &mut samples).map(|()| samples.into())
    }
}

impl Resolver {
    /// From headers or packet sizes where those are exact, and otherwise by decoding.
    pub fn info(&self, source: &Arc<Source>) -> Result<Info> {
        if let Some(info) = self.known_info(source) {
            return Ok(info);
        }
        let counted = self.with_decoder(source, |decoder| {
            let format = decoder.format().clone();
            Ok(decoder.count_frames()?.map(|frames| Info { format, frames }))
        })?;
        match counted {
            Some(info) => {
                self.infos.insert(source, info.clone());
                Ok(info)
            }
            None => Ok(self.pcm(source, None)?.info.clone()),
        }
    }

    /// The same, if it takes no reading.
    pub fn known_info(&self, source: &Arc<Source>) -> Option<Info> {
        self.infos.get(source)
    }

    /// The rate of the source of `audio`, for a caller that is about to read its samples.
    pub fn rate(&self, audio: &AudioRef) -> Result<u32> {
        Ok(self.pcm(&audio.source, audio.stretch.channel)?.info.format.rate)
    }

    /// The samples of `audio`, cut at the source's rate and then resampled to `rate`.
    pub fn samples(&self, audio: &AudioRef, rate: u32) -> Result<Vec<f32>> {
        let count = (self.seconds(audio)? * f64::from(rate)) as usize;
        self.check_room(audio, count * size_of::<f32>())?;
        let mut samples = Vec::with_capacity(count + 2);
        self.stream(audio, rate, |block| {
            samples.extend_from_slice(block);
            Ok(())
        })?;
        Ok(samples)
    }

    /// The same, of any length.
    pub fn long_samples(&self, audio: &AudioRef, rate: u32) -> Result<Arc<dyn Samples>> {
        if self.seconds(audio)? <= HELD_SECONDS {
            return Ok(Arc::new(self.samples(audio, rate)?));
        }
        let mut pages = self.pcm_pager.writer();
        self.stream(audio, rate, |block| pages.write(bytemuck::cast_slice(block)))?;
        Ok(Arc::new(Paged(Arc::new(pages.finish()?))))
    }

    /// Refuses to hold `bytes` of `audio` in memory, if they are more than a clip may take.
    pub(super) fn check_room(&self, audio: &AudioRef, bytes: usize) -> Result<()> {
        match self.budget.clips() {
            room if bytes > room => {
                Err(too_large("the clip", bytes, room).about(&audio.source.place))
            }
            _ => Ok(()),
        }
    }

    /// For a caller that is about to read the samples, so that the headers are not read twice.
    fn seconds(&self, audio: &AudioRef) -> Result<f64> {
        let decoded =
            || Ok::<_, Error>(self.pcm(&audio.source, audio.stretch.channel)?.info.clone());
        Ok(audio
            .stretch
            .seconds(self.known_info(&audio.source).map_or_else(decoded, Ok)?.seconds()))
    }

    /// The same, block by block, in constant memory.
    pub fn stream(
        &self,
        audio: &AudioRef,
        rate: u32,
        mut sink: impl FnMut(&[f32]) -> Result<()>,
    ) -> Result<()> {
        let pcm = self.pcm(&audio.source, audio.stretch.channel)?;
        let frames = audio.stretch.frames(pcm.info.frames, pcm.info.format.rate);
        let mut resampler = Resampler::new(pcm.info.format.rate, rate);
        let (mut block, mut output) = (Vec::new(), Vec::new());
        for start in frames.clone().step_by(BLOCK as usize) {
            pcm.read(start..frames.end.min(start + BLOCK), &mut block)?;
            resampler.push(&block, &mut output);
            sink(&output)?;
            output.clear();
        }
        resampler.finish(&mut output);
        sink(&output)
    }

    /// Gives `sink` a block of each channel of `audio` at a time, and their rate.
    pub fn stream_channels(
        &self,
        audio: &AudioRef,
        mut sink: impl FnMut(&[Vec<f32>], u32),
    ) -> Result<()> {
        let Info { format, frames } = self.info(&audio.source)?;
        let channels = match audio.stretch.channel {
            None if format.channels > 1 => (0..format.channels as u32).map(Some).collect(),
            chosen => vec![chosen],
        };
        let planes = channels.into_iter().map(|channel| self.pcm(&audio.source, channel));
        let planes = planes.collect::<Result<Vec<_>>>()?;
        let frames = audio.stretch.frames(frames.min(planes[0].info.frames), format.rate);
        let mut blocks = vec![Vec::new(); planes.len()];
        for start in frames.clone().step_by(BLOCK as usize) {
            for (pcm, block) in planes.iter().zip(&mut blocks) {
                pcm.read(start..frames.end.min(start + BLOCK), block)?;
            }
            sink(&blocks, format.rate);
        }
        Ok(())
    }

    /// Frees the decoded samples of the source of `audio`, which will not be wanted again.
    pub fn release(&self, audio: &AudioRef) {
        let count = self.known_info(&audio.source).map_or(0, |info| info.format.channels as u32);
        for channel in (0..count).map(Some).chain([None]) {
            self.pcm.remove(&(Arc::clone(&audio.source), channel));
        }
    }

    fn pcm(&self, source: &Arc<Source>, channel: Option<u32>) -> Result<Arc<Pcm>> {
        self.pcm.get_or_compute(&(Arc::clone(source), channel), || {
            match self.decode(source, channel.map(|n| n as usize)) {
                Err(error) if error.kind() != ErrorKind::Data => Err(error),
                decoded => Ok(decoded.map(Arc::new)),
            }
        })?
    }

    fn decode(&self, source: &Arc<Source>, channel: Option<usize>) -> Result<Pcm> {
        self.decodes.fetch_add(1, Ordering::Relaxed);
        let (format, mixed, samples) = self.with_decoder(source, |decoder| {
            let (format, mut samples) = (decoder.format().clone(), self.pcm_pager.writer());
            let mixed = decode_mono(decoder, channel, |block| {
                check_wanted()?;
                Ok(samples.write(bytemuck::cast_slice(block))?)
            })?;
            Ok((format, mixed, samples))
        })?;
        if let Some(loudest) = mixed.cancelled {
            tracing::warn!(
                "{}: its channels cancel each other when averaged, so channel {loudest} is used",
                source.place
            );
            return self.decode(source, Some(loudest));
        }
        let info = Info { format, frames: mixed.frames };
        self.infos.insert(source, info.clone());
        Ok(Pcm { info, samples: Paged(Arc::new(samples.finish()?)) })
    }

    /// Runs `work` on a decoder of `source`: a built-in one, or else one fed by ffmpeg.
    fn with_decoder<T>(
        &self,
        source: &Source,
        work: impl Fn(Decoder) -> Result<T, AudioError>,
    ) -> Result<T> {
        let bytes = self.open(source)?;
        let attempt = |bytes: Extent, codec: Option<String>| {
            let watched = Watched { bytes, fault: Arc::default() };
            let fault = Arc::clone(&watched.fault);
            let open = || Decoder::open(watched).map(|decoder| decoder.known_as(codec));
            let result = catch_panic(|| work(open()?));
            match fault.lock().take() {
                Some(fault) => Err(AudioError::Io(fault.into())),
                None => result.unwrap_or_else(|panic| {
                    Err(AudioError::Corrupt(format!("its decoder crashed ({panic})")))
                }),
            }
        };
        let result = match attempt(bytes.clone(), None) {
            Err(AudioError::Unsupported(what)) => {
                let (wave, codec) =
                    ffmpeg::convert(bytes, &what).map_err(|error| error.about(&source.place))?;
                attempt(wave, Some(codec))
            }
            result => result,
        };
        result.map_err(|error| match error {
            AudioError::Io(error) if error.get_ref().is_some_and(|inner| inner.is::<Error>()) => {
                Error::from(error)
            }
            other => Error::data(other).about(&source.place),
        })
    }
}

/// Remembers a failed read. Demuxers swallow those, and a passing fault must not look like bad audio.
struct Watched {
    bytes: Extent,
    fault: Arc<Mutex<Option<Error>>>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.bytes
            .read(buffer)
            .map_err(|error| self.fault.lock().insert(error.into()).clone().into())
    }
}

impl Seek for Watched {
    fn seek(&mut self, to: SeekFrom) -> std::io::Result<u64> {
        self.bytes.seek(to)
    }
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
