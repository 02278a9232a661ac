//! Reading the samples of a reference from decoded audio.

use std::sync::Arc;

use super::pcm::{Info, PagedSamples};
use super::resolver::Resolver;
use crate::audio::{Resampler, Samples};
use crate::budget::too_large;
use crate::error::Result;
use crate::sources::reference::{AudioRef, Stretch};

/// Frames read from the cache at a time.
const BLOCK: u64 = 1 << 16;
/// The longest clip whose samples are held in memory for a model. A longer one is read window by window.
const HELD_SECONDS: f64 = 60.0;

impl Resolver {
    /// The rate of the source of `audio`, for a caller that is about to read its samples.
    pub fn rate(&self, audio: &AudioRef) -> Result<u32> {
        Ok(self.pcm(audio)?.info.format.rate)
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

    /// Like [`Self::samples`], for audio of any length.
    pub fn long_samples(&self, audio: &AudioRef, rate: u32) -> Result<Arc<dyn Samples>> {
        if self.seconds(audio)? <= HELD_SECONDS {
            return Ok(Arc::new(self.samples(audio, rate)?));
        }
        let mut pages = self.pcm_pager.writer();
        self.stream(audio, rate, |block| pages.write(bytemuck::cast_slice(block)))?;
        Ok(Arc::new(PagedSamples(pages.finish()?)))
    }

    /// Refuses to hold `bytes` of `audio` in memory, if they are more than a clip may take.
    pub(super) fn check_room(&self, audio: &AudioRef, bytes: usize) -> Result<()> {
        match self.budget().clips() {
            room if bytes > room => {
                Err(too_large("the clip", bytes, room).about(&audio.source.place))
            }
            _ => Ok(()),
        }
    }

    /// The length of `audio`. It decodes rather than read headers, since the caller wants the samples next.
    fn seconds(&self, audio: &AudioRef) -> Result<f64> {
        let decoded = || self.pcm(audio).map(|pcm| pcm.info.clone());
        Ok(audio
            .stretch
            .seconds(self.known_info(&audio.source).map_or_else(decoded, Ok)?.seconds()))
    }

    /// Gives `sink` the samples of `audio` at `rate`, block by block, in constant memory.
    pub fn stream(
        &self,
        audio: &AudioRef,
        rate: u32,
        mut sink: impl FnMut(&[f32]) -> Result<()>,
    ) -> Result<()> {
        let pcm = self.pcm(audio)?;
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
        let planes = channels.into_iter().map(|channel| {
            self.pcm(&AudioRef { stretch: Stretch { channel, ..audio.stretch }, ..audio.clone() })
        });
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
}
