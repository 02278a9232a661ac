//! From samples to an Ogg Opus file.

use std::io;

use ogg::{PacketWriteEndInfo, PacketWriter};
use unsafe_libopus::{
    OPUS_APPLICATION_AUDIO, OPUS_APPLICATION_RESTRICTED_LOWDELAY, OPUS_SET_BITRATE_REQUEST,
    OPUS_SET_COMPLEXITY_REQUEST, OpusEncoder, opus_encode_float, opus_encoder_create,
    opus_encoder_ctl, opus_encoder_destroy,
};

/// The sample rate that [`encode_opus`] takes, in Hz.
pub const OPUS_RATE: u32 = 48_000;
const FRAME: usize = 960;
/// The size of the largest packet that there can be.
const MOST_PACKET_BYTES: usize = 1275;

/// What an Opus file is for.
#[derive(Clone, Copy)]
pub enum OpusQuality {
    /// Listening, in under 6 kB a second. The encoder has no model of speech, so it keeps the noise that a listener is there to judge.
    Preview,
    /// Training, at 48 kbit/s for each channel. The file says that it was made from audio at this rate.
    Dataset(u32),
}

struct Encoder(*mut OpusEncoder);

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: it is null or came from `opus_encoder_create`, and is not used again.
        unsafe { opus_encoder_destroy(self.0) }
    }
}

/// Encodes one or two `channels` at [`OPUS_RATE`] as an Ogg Opus file (RFC 7845).
pub fn encode_opus(channels: &[Vec<f32>], quality: OpusQuality) -> io::Result<Vec<u8>> {
    let (failed, count) = (|| io::Error::other("the Opus encoder failed"), channels.len());
    // The encoder's delay, which players skip, follows from its mode.
    let (mode, delay, bit_rate, complexity, packet_bytes, made_at): (_, u16, _, _, _, _) =
        match quality {
            OpusQuality::Preview => {
                (OPUS_APPLICATION_RESTRICTED_LOWDELAY, 120, 40_000, 2, 120, OPUS_RATE)
            }
            OpusQuality::Dataset(rate) => {
                (OPUS_APPLICATION_AUDIO, 312, 48_000 * count as i32, 5, MOST_PACKET_BYTES, rate)
            }
        };
    // SAFETY: the requests take one integer each, and are only made of an encoder that exists.
    let encoder = unsafe {
        let encoder = Encoder(opus_encoder_create(OPUS_RATE as i32, count as i32, mode, &mut 0));
        if encoder.0.is_null() {
            return Err(failed());
        }
        opus_encoder_ctl!(encoder.0, OPUS_SET_BITRATE_REQUEST, bit_rate);
        opus_encoder_ctl!(encoder.0, OPUS_SET_COMPLEXITY_REQUEST, complexity);
        encoder
    };

    let mut file = PacketWriter::new(Vec::new());
    let head = [
        b"OpusHead\x01",
        &[count as u8][..],
        &delay.to_le_bytes(),
        &made_at.to_le_bytes(),
        &[0; 3],
    ];
    for header in [head.concat(), b"OpusTags\x06\0\0\0earrow\0\0\0\0".into()] {
        file.write_packet(header, 1, PacketWriteEndInfo::EndPage, 0)?;
    }
    let end = channels[0].len() + usize::from(delay);
    let frames = (0..end.next_multiple_of(FRAME))
        .flat_map(|at| channels.iter().map(move |channel| channel.get(at).copied().unwrap_or(0.0)));
    let padded: Vec<f32> = frames.collect();
    for (frame, count) in padded.chunks(FRAME * count).zip(1..) {
        let mut packet = vec![0; packet_bytes];
        // SAFETY: both buffers have the lengths that are given with them.
        let len = unsafe {
            let (input, output) = (frame.as_ptr(), packet.as_mut_ptr());
            opus_encode_float(encoder.0, input, FRAME as i32, output, packet_bytes as i32)
        };
        packet.truncate(usize::try_from(len).map_err(|_| failed())?);
        let place = match count * FRAME {
            done if done >= end => PacketWriteEndInfo::EndStream,
            done if done % OPUS_RATE as usize == 0 => PacketWriteEndInfo::EndPage,
            _ => PacketWriteEndInfo::NormalPacket,
        };
        file.write_packet(packet, 1, place, end.min(count * FRAME) as u64)?;
    }
    Ok(file.into_inner())
}
