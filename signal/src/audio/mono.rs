//! Decoding a file to one channel at one rate.

use std::io;
use std::ops::Range;

use super::{AudioError, Decoder, Resampler, Result};

/// What [`decode_mono`] produced.
pub struct Mixed {
    /// The frame at which decoding stopped: the end of the wanted frames, or of the file.
    pub end: u64,
    /// The loudest channel, if averaging cancelled nearly all of the sound.
    pub cancelled: Option<usize>,
}

/// Gives `sink` the `wanted` frames of `channel`, or of the average of all channels, at the file's first rate.
pub fn decode_mono(
    mut decoder: Decoder,
    channel: Option<usize>,
    wanted: Range<u64>,
    mut sink: impl FnMut(&[f32]) -> io::Result<()>,
) -> Result<Mixed> {
    let (rate, channels) = (decoder.format().rate, decoder.format().channels);
    if let Some(channel) = channel.filter(|&channel| channel >= channels) {
        return Err(AudioError::Corrupt(format!(
            "no channel {channel}: it has {channels}, counted from 0"
        )));
    }
    let mut energy = Energy { mix: 0.0, channels: vec![0.0; channels] };
    let (mut resampler, mut input_rate) = (Resampler::new(rate, rate), rate);
    let (mut mono, mut output, mut position) = (Vec::new(), Vec::new(), decoder.position());
    let mut flush = |output: &mut Vec<f32>, position: &mut u64| {
        let index = |frame: u64| frame.saturating_sub(*position).min(output.len() as u64) as usize;
        sink(&output[index(wanted.start)..index(wanted.end)])?;
        *position += output.drain(..).len() as u64;
        io::Result::Ok(())
    };

    while position < wanted.end
        && let Some(block) = decoder.next_block()?
    {
        if !block.samples.iter().fold(true, |finite, sample| finite & sample.is_finite()) {
            return Err(AudioError::Corrupt("it has samples that are not numbers".into()));
        }
        mono.clear();
        let interleaved = block.samples.chunks_exact(block.channels);
        match channel {
            _ if block.channels == 1 => mono.extend_from_slice(&block.samples),
            Some(channel) => {
                mono.extend(interleaved.map(|frame| frame[channel.min(frame.len() - 1)]))
            }
            None => {
                match block.channels {
                    // With the count known, this vectorises.
                    2 => {
                        mono.extend(block.samples.as_chunks().0.iter().map(|[a, b]| (a + b) / 2.0))
                    }
                    count => mono
                        .extend(interleaved.map(|frame| frame.iter().sum::<f32>() / count as f32)),
                }
                energy.add(&mono, &block.samples, block.channels);
            }
        }
        if block.rate != input_rate {
            input_rate = block.rate;
            std::mem::replace(&mut resampler, Resampler::new(input_rate, rate)).finish(&mut output);
        }
        resampler.push(&mono, &mut output);
        flush(&mut output, &mut position)?;
    }
    resampler.finish(&mut output);
    flush(&mut output, &mut position)?;
    Ok(Mixed { end: position.min(wanted.end), cancelled: energy.cancelled() })
}

/// The energy of the mix and of each channel, which shows whether the channels cancel each other.
struct Energy {
    mix: f64,
    channels: Vec<f64>,
}

impl Energy {
    /// Every seventh frame is measured. That is plenty for a ratio of energies, and in step with no common tone.
    const STRIDE: usize = 7;

    fn add(&mut self, mix: &[f32], interleaved: &[f32], channels: usize) {
        let energy = |samples: &[f32], step: usize| {
            f64::from(samples.iter().step_by(step * Self::STRIDE).map(|x| x * x).sum::<f32>())
        };
        self.mix += energy(mix, 1);
        for (channel, sum) in self.channels.iter_mut().enumerate().take(channels) {
            *sum += energy(interleaved.get(channel..).unwrap_or_default(), channels);
        }
    }

    fn cancelled(&self) -> Option<usize> {
        // Unrelated channels average to this energy; channels of opposite polarity to far less.
        let unrelated = self.channels.iter().sum::<f64>() / self.channels.len().pow(2) as f64;
        let loudest = self.channels.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1))?;
        (self.mix < unrelated / 50.0).then_some(loudest.0)
    }
}
