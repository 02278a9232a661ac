//! Reading the encoder delay of an MP4's sound track.
//!
//! Symphonia parses the edit list that holds it, but neither applies nor exposes it:
//! <https://github.com/pdeljanov/Symphonia/issues/544>.

use super::bytes::{Encoded, read_at};
use crate::audio::Result;

/// The most that is read of the `moov` box. Ten hours of AAC need about 7 MB.
const MAX_HEADER_BYTES: u64 = 256 << 20;

/// The seconds to drop from the start of the first sound track, by its edit list or iTunes' tag.
pub fn delay_seconds(bytes: &mut impl Encoded, len: u64) -> Result<Option<f64>> {
    let mut position = 0;
    while let Some((name, header, size)) =
        box_header(&read_at(bytes, position, 16)?, len - position)
    {
        if &name == b"moov" {
            let movie = read_at(bytes, position + header, (size - header).min(MAX_HEADER_BYTES))?;
            return Ok(delay_in(&movie));
        }
        position += size;
    }
    Ok(None)
}

fn delay_in(movie: &[u8]) -> Option<f64> {
    let is_sound = |track: &&[u8]| {
        descend(track, &[b"mdia", b"hdlr"]).and_then(|handler| handler.get(8..12)) == Some(b"soun")
    };
    let track = boxes(movie, b"trak").find(is_sound)?;
    let media = descend(track, &[b"mdia", b"mdhd"])?;
    let ticks_per_second = integer(media, if *media.first()? == 1 { 20 } else { 12 }, 4)?;
    let ticks = first_edit(track).filter(|&ticks| ticks > 0).or_else(|| itunes_delay(movie))?;
    Some(ticks as f64 / ticks_per_second.max(1) as f64)
}

/// Where in the media the first edit that is not empty starts.
fn first_edit(track: &[u8]) -> Option<u64> {
    let list = descend(track, &[b"edts", b"elst"])?;
    let width = if *list.first()? == 1 { 8 } else { 4 };
    let empty_edit = u64::MAX >> (64 - 8 * width);
    // An entry is a duration, a media time and a four-byte rate.
    let entries = list.get(8..)?.chunks_exact(2 * width + 4);
    entries.filter_map(|entry| integer(entry, width, width)).find(|&time| time != empty_edit)
}

/// The second hexadecimal number of the `iTunSMPB` tag.
fn itunes_delay(movie: &[u8]) -> Option<u64> {
    let items = descend(descend(movie, &[b"udta", b"meta"])?.get(4..)?, &[b"ilst"])?;
    let item = boxes(items, b"----")
        .find(|item| descend(item, &[b"name"]).is_some_and(|name| name.ends_with(b"iTunSMPB")))?;
    let text = std::str::from_utf8(descend(item, &[b"data"])?.get(8..)?).ok()?;
    u64::from_str_radix(text.split_whitespace().nth(1)?, 16).ok()
}

/// A box's name, the size of its header and its whole size, if it fits in `bytes_left`.
fn box_header(bytes: &[u8], bytes_left: u64) -> Option<([u8; 4], u64, u64)> {
    let name = bytes.get(4..8)?.try_into().ok()?;
    let (header, size) = match integer(bytes, 0, 4)? {
        0 => (8, bytes_left),
        1 => (16, integer(bytes, 8, 8)?),
        size => (8, size),
    };
    (header..=bytes_left).contains(&size).then_some((name, header, size))
}

/// The bodies of the boxes in `bytes` that are called `wanted`.
fn boxes<'a>(mut bytes: &'a [u8], wanted: &'a [u8; 4]) -> impl Iterator<Item = &'a [u8]> {
    std::iter::from_fn(move || {
        let (name, header, size) = box_header(bytes, bytes.len() as u64)?;
        let (whole, rest) = bytes.split_at(size as usize);
        bytes = rest;
        Some((name, &whole[header as usize..]))
    })
    .filter_map(move |(name, body)| (&name == wanted).then_some(body))
}

fn descend<'a>(bytes: &'a [u8], path: &[&'a [u8; 4]]) -> Option<&'a [u8]> {
    path.iter().try_fold(bytes, |body, name| boxes(body, name).next())
}

fn integer(bytes: &[u8], start: usize, width: usize) -> Option<u64> {
    Some(bytes.get(start..start + width)?.iter().fold(0, |n, &byte| n << 8 | u64::from(byte)))
}
