//! From samples to FLAC and WAV files.
//!
//! FLAC comes from `flacenc`. WAV is 44 bytes of header before the samples, and Symphonia cannot write it.

use flacenc::component::BitRepr;
use flacenc::error::Verify;

use super::{AudioError, Result};

/// A format that audio can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    /// FLAC.
    Flac,
    /// Uncompressed WAV.
    Wav,
}

/// Encodes `channels`, which are equally long, as integers of 16 or 24 `bits`.
pub fn encode(
    channels: &[Vec<f32>],
    rate: u32,
    bits: u32,
    container: Container,
) -> Result<Vec<u8>> {
    let samples = to_integers(channels, bits);
    match container {
        Container::Flac => flac(&samples, channels.len(), rate, bits),
        Container::Wav => wav(&samples, channels.len() as u16, rate, bits as u16),
    }
}

/// Interleaves and rounds. Samples that were integers of this width come back exactly.
///
/// Resampling and lossy decoding can overshoot full scale. Such a clip is turned down, not clipped.
fn to_integers(channels: &[Vec<f32>], bits: u32) -> Vec<i32> {
    let full = (1_u32 << (bits - 1)) as f32;
    let (low, high) =
        channels.iter().flatten().fold((0_f32, 0_f32), |(low, high), &x| (low.min(x), high.max(x)));
    let scale = full.min((full - 1.0) / high).min(full / low.abs());
    let frames = channels.first().map_or(0, Vec::len);
    let mut samples = vec![0; frames * channels.len()];
    for (first, channel) in channels.iter().enumerate() {
        let rounded =
            channel.iter().map(|x| (f64::from(x * scale) + 0.5_f64.copysign(f64::from(*x))) as i32);
        samples
            .iter_mut()
            .skip(first)
            .step_by(channels.len())
            .zip(rounded)
            .for_each(|(into, sample)| *into = sample);
    }
    samples
}

fn flac(samples: &[i32], channels: usize, rate: u32, bits: u32) -> Result<Vec<u8>> {
    // `flacenc` refuses rates over 96 kHz, so it is given this rate instead. A frame's header cannot
    // state it and defers to the stream's header, where the real rate is put afterwards.
    const STAND_IN_RATE: u32 = 65_537;
    let refuse = |why: &dyn std::fmt::Debug| {
        AudioError::OverLimit(format!("it cannot be FLAC ({why:?}); use WAV"))
    };

    let mut config = flacenc::config::Encoder::default();
    // On speech, trying fixed predictors too costs a third of the time and saves nothing.
    config.subframe_coding.use_fixed = false;
    config.subframe_coding.qlpc.lpc_order = 8;
    let config = config.into_verified().map_err(|(_, error)| refuse(&error))?;
    let nominal_rate = if rate > 96_000 { STAND_IN_RATE } else { rate };
    let source = flacenc::source::MemSource::from_samples(
        samples,
        channels,
        bits as usize,
        nominal_rate as usize,
    );
    let mut stream = flacenc::encode_with_fixed_block_size(&config, source, config.block_size)
        .map_err(|error| refuse(&error))?;
    // `flacenc` counts the short last block in the minimum block size, so readers take the stream for
    // one of varying blocks: https://github.com/yotarok/flacenc-rs/issues/242
    stream
        .stream_info_mut()
        .set_block_sizes(config.block_size, config.block_size)
        .map_err(|error| refuse(&error))?;

    let mut sink = flacenc::bitsink::ByteSink::with_capacity(stream.count_bits());
    stream.write(&mut sink).map_err(|error| refuse(&error))?;
    let mut file = sink.into_inner();
    let [_, high, middle, low] = (rate << 4 | u32::from(file[20] & 0x0F)).to_be_bytes();
    file[18..21].copy_from_slice(&[high, middle, low]);
    Ok(file)
}

fn wav(samples: &[i32], channels: u16, rate: u32, bits: u16) -> Result<Vec<u8>> {
    const HEADER: usize = 36;
    let width = usize::from(bits / 8);
    let size = samples.len() * width;
    let whole = u32::try_from(HEADER + size.next_multiple_of(2))
        .map_err(|_| AudioError::OverLimit("a WAV file cannot be over 4 GiB; use FLAC".into()))?;
    let frame = channels * bits / 8;
    let format = [
        &1_u16.to_le_bytes()[..],
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &(rate * u32::from(frame)).to_le_bytes(),
        &frame.to_le_bytes(),
        &bits.to_le_bytes(),
    ];
    let mut file = [
        b"RIFF",
        &whole.to_le_bytes()[..],
        b"WAVEfmt \x10\0\0\0",
        &format.concat(),
        b"data",
        &(size as u32).to_le_bytes(),
    ]
    .concat();
    samples.iter().for_each(|sample| file.extend_from_slice(&sample.to_le_bytes()[..width]));
    file.resize(file.len().next_multiple_of(2), 0);
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_scale_is_kept_and_overshoot_is_turned_down() {
        assert_eq!(
            to_integers(&[vec![-1.0, 32_767.0 / 32_768.0], vec![0.0, 0.5]], 16),
            [-32_768, 0, 32_767, 16_384]
        );
        assert_eq!(to_integers(&[vec![2.0, -1.0, 0.5]], 16), [32_767, -16_384, 8192]);
        assert_eq!(to_integers(&[vec![-2.0, 1.0]], 24), [-8_388_608, 4_194_304]);
    }
}
