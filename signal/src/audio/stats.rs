//! Measures of a recording's quality, taken in one pass and nearly constant memory.

use std::sync::Arc;

use ebur128::{EbuR128, Mode};
use itertools::Itertools;
use realfft::num_complex::Complex;
use realfft::{RealFftPlanner, RealToComplex};

/// The magnitude from which a sample counts as at full scale.
const FULL_SCALE: f32 = 0.999;
/// How many equal samples in a row at the peak count as clipping, and not as the crest of a wave.
const FLAT_TOP: u64 = 3;
/// The share of frames, quietest first, that is taken for the noise.
const NOISE_SHARE: f64 = 0.1;
/// A band counts as used if its power is within 60 dB of the strongest.
const USED_BAND: f64 = 1e-6;
/// Hum and rumble lie below this frequency, and are ignored in finding the strongest band.
const LOWEST_HERTZ: f64 = 100.0;

/// Measures of a recording's quality. One that cannot be taken, as of silence or too short a clip, is `None`.
#[derive(Debug, Default)]
pub struct Stats {
    /// The integrated loudness by EBU R128, in LUFS.
    pub loudness: Option<f64>,
    /// The largest sample, in dBFS.
    pub peak: Option<f64>,
    /// The share of clipped samples, in the worst channel.
    pub clipping: Option<f64>,
    /// The mean sample, in the worst channel.
    pub dc_offset: Option<f64>,
    /// The signal-to-noise ratio, in dB.
    pub snr: Option<f64>,
    /// The highest frequency that is in use, in Hz.
    pub bandwidth: Option<f64>,
}

/// Takes the [`Stats`] of audio that is given to it block by block.
pub struct Meter {
    loudness: Loudness,
    channels: Vec<Channel>,
    spectrum: Spectrum,
    /// The energy of each frame, summed over the channels.
    energies: Vec<f32>,
    samples: u64,
}

impl Meter {
    /// A meter for audio of `channels` channels at `rate` Hz.
    pub fn new(channels: usize, rate: u32) -> Self {
        Self {
            loudness: Loudness::new(channels, rate),
            channels: (0..channels).map(|_| Channel::default()).collect(),
            spectrum: Spectrum::new(rate),
            energies: Vec::new(),
            samples: 0,
        }
    }

    /// Takes the next block of each channel. The blocks must be equally long.
    pub fn push(&mut self, blocks: &[Vec<f32>]) {
        self.loudness.push(blocks);
        self.samples += blocks[0].len() as u64;
        let (len, before) = (self.spectrum.window.len(), self.energies.len());
        for (channel, block) in self.channels.iter_mut().zip(blocks) {
            channel.push(block);
            let frames = channel.waiting.len() / len;
            self.energies.resize(before + frames, 0.0);
            for (frame, energy) in channel.waiting.chunks(len).zip(&mut self.energies[before..]) {
                *energy += self.spectrum.add(frame);
            }
            channel.waiting.drain(..frames * len);
        }
    }

    /// The measures of all the audio that was pushed.
    pub fn finish(self) -> Stats {
        if self.samples == 0 {
            return Stats::default();
        }
        let channels = || self.channels.iter();
        let peak = channels().flat_map(|channel| &channel.peaks).map(|peak| peak.level);
        let clipped = channels().map(Channel::clipped).max();
        let sum = channels().map(|channel| channel.sum).max_by(|a, b| a.abs().total_cmp(&b.abs()));
        Stats {
            loudness: self.loudness.finish(),
            peak: decibels(f64::from(peak.fold(0.0, f32::max)).powi(2)),
            clipping: clipped.map(|clipped| clipped as f64 / self.samples as f64),
            dc_offset: sum.map(|sum| sum / self.samples as f64),
            bandwidth: self.spectrum.bandwidth(),
            snr: snr(self.energies),
        }
    }
}

/// Scales `channels` to a loudness of `target` LUFS, or as near as their peak allows. Silence stays as it is.
/// Gives whether the target was reached, to a tenth of a unit.
pub fn normalize_loudness(channels: &mut [Vec<f32>], rate: u32, target: f64) -> bool {
    let mut loudness = Loudness::new(channels.len(), rate);
    // The standard measures nothing under 0.4 s, so a shorter clip is heard in a loop.
    for _ in 0..(rate as usize * 2 / 5 + 1).div_ceil(channels[0].len().max(1)) {
        loudness.push(channels);
    }
    let Some(measured) = loudness.finish() else { return false };
    let peak = channels.iter().flatten().fold(0.0_f32, |peak, sample| peak.max(sample.abs()));
    let wanted = 10_f64.powf((target - measured) / 20.0) as f32;
    let gain = wanted.min(1.0 / peak);
    channels.iter_mut().flatten().for_each(|sample| *sample *= gain);
    gain > wanted * 10_f32.powf(-0.1 / 20.0)
}

fn decibels(power: f64) -> Option<f64> {
    Some(10.0 * power.log10()).filter(|decibels| decibels.is_finite())
}

/// The signal-to-noise ratio in dB, with the quietest frames taken for the noise.
fn snr(mut energies: Vec<f32>) -> Option<f64> {
    // Padding is no part of the recording.
    energies.retain(|&energy| energy > 0.0);
    energies.sort_unstable_by(f32::total_cmp);
    let mean = |all: &[f32]| all.iter().map(|&x| f64::from(x)).sum::<f64>() / all.len() as f64;
    let noise = mean(&energies[..(energies.len() as f64 * NOISE_SHARE) as usize]);
    decibels(mean(&energies) / noise - 1.0)
}

/// An EBU R128 meter, or `None` at a sample rate for which the standard's filter is not defined.
struct Loudness(Option<EbuR128>);

impl Loudness {
    fn new(channels: usize, rate: u32) -> Self {
        Self(EbuR128::new(channels as u32, rate, Mode::I).ok().filter(|_| rate >= 4000))
    }

    fn push(&mut self, blocks: &[Vec<f32>]) {
        let planes = blocks.iter().map(Vec::as_slice).collect_vec();
        self.0.take_if(|meter| meter.add_frames_planar_f32(&planes).is_err());
    }

    fn finish(self) -> Option<f64> {
        self.0?.loudness_global().ok().filter(|loudness| loudness.is_finite())
    }
}

#[derive(Default)]
struct Channel {
    sum: f64,
    at_full_scale: u64,
    /// The positive peak and the negative one.
    peaks: [Peak; 2],
    /// Samples that do not yet fill a frame.
    waiting: Vec<f32>,
}

impl Channel {
    fn push(&mut self, block: &[f32]) {
        for &sample in block {
            self.sum += f64::from(sample);
            self.at_full_scale += u64::from(sample.abs() >= FULL_SCALE);
            self.peaks[0].push(sample);
            self.peaks[1].push(-sample);
        }
        self.waiting.extend_from_slice(block);
    }

    /// The number of clipped samples. Flat tops count, since they show clipping that was turned down afterwards.
    fn clipped(&self) -> u64 {
        self.at_full_scale.max(self.peaks.iter().map(|peak| peak.flat).sum())
    }
}

/// The highest level so far, and how many samples are in flat tops at that level.
#[derive(Default)]
struct Peak {
    level: f32,
    run: u64,
    flat: u64,
}

impl Peak {
    fn push(&mut self, sample: f32) {
        if sample > self.level {
            *self = Self { level: sample, run: 1, flat: 0 };
        } else if sample < self.level || sample == 0.0 {
            self.run = 0;
        } else {
            self.run += 1;
            self.flat += match self.run {
                ..FLAT_TOP => 0,
                FLAT_TOP => FLAT_TOP,
                _ => 1,
            };
        }
    }
}

/// The sum of the power spectra of frames of 20 to 40 ms.
struct Spectrum {
    rate: u32,
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    frame: Vec<f32>,
    bins: Vec<Complex<f32>>,
    power: Vec<f64>,
}

impl Spectrum {
    fn new(rate: u32) -> Self {
        let len = (rate as usize / 50).next_power_of_two();
        let fft = RealFftPlanner::new().plan_fft_forward(len);
        // Blackman and Harris's window leaks less than is needed to make an empty band look used.
        let window = (0..len).map(|n| {
            let cosine = |k: usize| (std::f32::consts::TAU * (k * n) as f32 / len as f32).cos();
            0.35875 - 0.48829 * cosine(1) + 0.14128 * cosine(2) - 0.01168 * cosine(3)
        });
        Self {
            rate,
            window: window.collect(),
            frame: fft.make_input_vec(),
            bins: fft.make_output_vec(),
            power: vec![0.0; len / 2 + 1],
            fft,
        }
    }

    /// Adds the spectrum of `frame`, and returns its energy about its own mean.
    fn add(&mut self, frame: &[f32]) -> f32 {
        let mean = frame.iter().sum::<f32>() / frame.len() as f32;
        let mut energy = 0.0;
        for ((windowed, sample), weight) in self.frame.iter_mut().zip(frame).zip(&self.window) {
            energy += (sample - mean).powi(2);
            *windowed = (sample - mean) * weight;
        }
        self.fft.process(&mut self.frame, &mut self.bins).expect("the plan made the buffers");
        let bins = self.power.iter_mut().zip(&self.bins);
        bins.for_each(|(power, bin)| *power += f64::from(bin.norm_sqr()));
        energy
    }

    fn bandwidth(&self) -> Option<f64> {
        let step = f64::from(self.rate) / self.window.len() as f64;
        let audible = self.power.iter().skip((LOWEST_HERTZ / step).ceil() as usize);
        let strongest = audible.copied().fold(0.0, f64::max);
        let last = self.power.iter().rposition(|&power| power > strongest * USED_BAND)?;
        Some(last as f64 * step)
    }
}
