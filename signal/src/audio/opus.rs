//! From samples to an Ogg Opus file, which is small enough to put in a web page.

use std::io;

use ogg::{PacketWriteEndInfo, PacketWriter};
use unsafe_libopus::{
    OPUS_APPLICATION_RESTRICTED_LOWDELAY, OPUS_SET_BITRATE_REQUEST, OPUS_SET_COMPLEXITY_REQUEST,
    OpusEncoder, opus_encode_float, opus_encoder_create, opus_encoder_ctl, opus_encoder_destroy,
};

/// The sample rate that [`encode_opus`] takes, in Hz.
pub const OPUS_RATE: u32 = 48_000;
const FRAME: usize = 960;
/// The size of the largest packet, which keeps a file under 6 kB a second.
const PACKET_BYTES: usize = 120;
/// The encoder's delay in low-delay mode, in samples. Players skip it.
const DELAY: u16 = 120;

struct Encoder(*mut OpusEncoder);

impl Drop for Encoder {
    fn drop(&mut self) {
        // SAFETY: it is null or came from `opus_encoder_create`, and is not used again.
        unsafe { opus_encoder_destroy(self.0) }
    }
}

/// Encodes mono `samples` at [`OPUS_RATE`] as an Ogg Opus file (RFC 7845).
pub fn encode_opus(samples: &[f32]) -> io::Result<Vec<u8>> {
    let failed = || io::Error::other("the Opus encoder failed");
    // This mode has no model of speech, so it keeps the noise that a listener is there to judge.
    let mode = OPUS_APPLICATION_RESTRICTED_LOWDELAY;
    // SAFETY: the requests take one integer each, and are only made of an encoder that exists.
    let encoder = unsafe {
        let encoder = Encoder(opus_encoder_create(OPUS_RATE as i32, 1, mode, &mut 0));
        if encoder.0.is_null() {
            return Err(failed());
        }
        opus_encoder_ctl!(encoder.0, OPUS_SET_BITRATE_REQUEST, 40_000);
        opus_encoder_ctl!(encoder.0, OPUS_SET_COMPLEXITY_REQUEST, 2);
        encoder
    };

    let mut file = PacketWriter::new(Vec::new());
    let head = [b"OpusHead\x01\x01", &DELAY.to_le_bytes()[..], &OPUS_RATE.to_le_bytes(), &[0; 3]];
    for header in [head.concat(), b"OpusTags\x06\0\0\0earrow\0\0\0\0".into()] {
        file.write_packet(header, 1, PacketWriteEndInfo::EndPage, 0)?;
    }
    let end = samples.len() + usize::from(DELAY);
    let mut padded = samples.to_vec();
    padded.resize(end.next_multiple_of(FRAME), 0.0);
    for (frame, count) in padded.chunks(FRAME).zip(1..) {
        let mut packet = vec![0; PACKET_BYTES];
        // SAFETY: both buffers have the lengths that are given with them.
        let len = unsafe {
            let (input, output) = (frame.as_ptr(), packet.as_mut_ptr());
            opus_encode_float(encoder.0, input, FRAME as i32, output, PACKET_BYTES as i32)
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
