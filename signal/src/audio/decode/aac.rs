//! Detecting HE-AAC and FAAC's encoder delay in an AAC stream.
//!
//! Symphonia cannot decode HE-AAC (<https://github.com/pdeljanov/Symphonia/pull/473>). It has to be
//! recognised when the file is opened, so that ffmpeg can decode the file instead.

use itertools::Itertools;
use symphonia::core::packet::Packet;

/// How many packets from the start of a stream are inspected.
pub const FIRST_PACKETS: usize = 8;

/// Whether a stream is HE-AAC in a form that passes for plain AAC. Symphonia would decode only its
/// core: the lower half of its band, in mono where the stereo is parametric.
pub fn is_high_efficiency(config: Option<&[u8]>, packets: &[Packet]) -> bool {
    match config {
        // After the plain configuration: the sync word 0x2B7, the object type SBR, and whether it is used.
        Some([_, _, 0x56, 0xE5, flags, ..]) => flags & 0x80 != 0,
        // Audio bits pass for SBR data in about one packet in fifty, so it takes several that differ.
        _ => {
            packets.iter().map(|packet| &packet.data).unique().filter(|data| has_sbr(data)).count()
                >= FIRST_PACKETS / 2
        }
    }
}

/// The frames of delay of the FAAC encoder, which signs its first packet. ffmpeg drops these too.
pub fn faac_delay(packets: &[Packet]) -> Option<u64> {
    let signature = b"libfaac ";
    packets.first()?.data.windows(signature.len()).any(|bytes| bytes == signature).then_some(1024)
}

/// Whether `packet` has spectral band replication (SBR) data, which is a fill element at its end.
/// Reaching that from the front would take decoding, so this looks back from the three set bits that end a packet.
fn has_sbr(packet: &[u8]) -> bool {
    let padding = packet.last().map_or(0, |byte| byte.trailing_zeros() as usize);
    (packet.len() * 8).checked_sub(padding + 3).is_some_and(|end| sbr_ends_at(packet, end, 2))
}

/// Whether the fill element that ends at the bit `end` is SBR data, or padding that follows it.
fn sbr_ends_at(packet: &[u8], end: usize, paddings: usize) -> bool {
    const FILL_ELEMENT: usize = 0b110;
    let bits = |start: usize, len: usize| {
        (start..start + len)
            .fold(0, |n, at| n << 1 | usize::from(packet[at / 8] >> (7 - at % 8) & 1))
    };
    (0..=269).any(|bytes: usize| {
        // A count from 15 up takes a second field.
        let (header, header_len) = if bytes < 15 {
            (FILL_ELEMENT << 4 | bytes, 7)
        } else {
            ((FILL_ELEMENT << 4 | 15) << 8 | (bytes - 14), 15)
        };
        let Some(start) = end
            .checked_sub(8 * bytes + header_len)
            .filter(|&start| bits(start, header_len) == header)
        else {
            return false;
        };
        match if bytes == 0 { 0 } else { bits(start + header_len, 4) } {
            0b1101 | 0b1110 => true,
            0 | 1 => paddings > 0 && sbr_ends_at(packet, start, paddings - 1),
            _ => false,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(bits: &str) -> Vec<u8> {
        let bits = bits.replace(' ', "");
        let byte = |bits: &[u8]| {
            (0..8).fold(0, |byte, at| byte << 1 | u8::from(bits.get(at) == Some(&b'1')))
        };
        bits.as_bytes().chunks(8).map(byte).collect()
    }

    #[test]
    fn sbr_is_found_in_the_last_fill_element_or_before_padding() {
        let (audio, sbr, padding) =
            ("000 0000 10101", "110 0010 1101 0000 00000001", "110 0001 0001 0000");
        let long_sbr = format!("110 1111 00000010 1110 {}", "0".repeat(16 * 8 - 4));
        assert!(has_sbr(&packet(&format!("{audio} {sbr} 111"))));
        assert!(has_sbr(&packet(&format!("{audio} {long_sbr} {padding} 111"))));
        assert!(!has_sbr(&packet(&format!("{audio} {padding} 111"))));
        assert!(!has_sbr(&[]));
    }
}
