//! Decoding one long source on several cores, a stretch on each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::attempt::{attempt, count};
use super::pcm::{PagedSamples, Pcm};
use crate::audio::{AudioError, Decoder, MIX_FRAMES, Timeline, decode_mono};
use crate::storage::extent::Extent;
use crate::storage::pages::{PAGE, PageWriter, Pager};
use crate::workers::{check_wanted, share};

/// Stretches start at multiples of this many frames, so that their pages can be put end to end.
const ALIGNMENT: u64 = (PAGE / size_of::<f32>()) as u64;
const _: () = assert!(ALIGNMENT.is_multiple_of(MIX_FRAMES));
/// An MP3 is read from its start to find each stretch, so more of them would gain nothing.
const MOST_STRETCHES: usize = 16;
/// A smaller file is decoded before its headers could be read a second time to any profit.
const LEAST_BYTES: u64 = 1 << 20;
const LEAST_SECONDS: f64 = 300.0;

/// The samples of `channel` in the file `bytes`, if it is long and workers are idle.
///
/// They are those of one pass over the file. Gives `None` for a format that cannot be entered midway, and
/// for a file with anything wrong, which such a pass then mends or explains.
pub fn decode_in_stretches(
    bytes: &Extent,
    timeline: Timeline,
    channel: Option<u32>,
    pager: &Arc<Pager>,
) -> Option<Pcm> {
    let (mut info, done, has_failed) = (None, Mutex::new(Vec::new()), AtomicBool::new(false));
    let divide = |threads: usize| {
        let is_worth_it = threads > 1 && bytes.len() >= LEAST_BYTES;
        info = is_worth_it.then(|| attempt(bytes.clone(), timeline, None, count).ok()?).flatten();
        info.take_if(|info| info.seconds() < LEAST_SECONDS);
        let frames = info.as_ref().map_or(0, |info| info.frames);
        let length = (frames / threads as u64 + 1).next_multiple_of(ALIGNMENT);
        (0..frames).step_by(length as usize).map(move |start| {
            // The last one goes on to the end, which shows whether the headers were right.
            (start..if start + length < frames { start + length } else { u64::MAX }, frames)
        })
    };
    share(MOST_STRETCHES, divide, |(wanted, frames): (Range<u64>, u64)| {
        let decode = |decoder| stretch(decoder, channel, wanted.clone(), pager, &has_failed);
        match attempt(bytes.clone(), timeline, None, decode) {
            Ok(Some((pages, end))) if end == wanted.end.min(frames) => {
                done.lock().push((wanted.start, pages))
            }
            _ => has_failed.store(true, Ordering::Relaxed),
        }
    });

    let (info, mut done) = (info.filter(|_| !has_failed.into_inner())?, done.into_inner());
    done.sort_by_key(|(start, _)| *start);
    let whole = done.into_iter().map(|(_, pages)| pages).reduce(PageWriter::followed_by)?;
    Some(Pcm { info, first: 0, samples: PagedSamples(whole.finish().ok()?) })
}

/// The `wanted` frames and the one at which they end, if `decoder` can skip to them and none needs mending.
fn stretch(
    mut decoder: Decoder,
    channel: Option<u32>,
    wanted: Range<u64>,
    pager: &Arc<Pager>,
    has_failed: &AtomicBool,
) -> Result<Option<(PageWriter, u64)>, AudioError> {
    decoder.skip_to(wanted.start)?;
    if !(wanted.start / 2..=wanted.start).contains(&decoder.position()) {
        return Ok(None);
    }
    let mut pages = pager.writer();
    let mixed = decode_mono(decoder, channel.map(|n| n as usize), wanted, |block| {
        // Only the first thread learns that nobody waits any more, and its failure stops the others.
        check_wanted()?;
        match has_failed.load(Ordering::Relaxed) {
            true => Err(std::io::Error::other("another stretch has failed")),
            false => Ok(pages.write(bytemuck::cast_slice(block))?),
        }
    })?;
    Ok(mixed.repairs.is_empty().then_some((pages, mixed.end)))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use futures::executor::block_on;

    use super::*;
    use crate::audio::{Container, Samples, encode};
    use crate::budget::Budget;
    use crate::sources::Resolver;
    use crate::workers::Pool;

    /// Decodes `file` on a worker that has three idle ones beside it.
    fn in_stretches(file: &[u8]) -> Option<Vec<f32>> {
        let (resolver, pool) = (Resolver::new(Budget(1 << 30)), Pool::new(4).unwrap());
        let source = resolver.refer_to_blob(file).unwrap().source;
        let (bytes, began) = (resolver.open(&source).unwrap(), Instant::now());
        let decode = move || {
            let mut threads = 0;
            while threads < 4 && began.elapsed() < Duration::from_secs(60) {
                share(4, |count| [std::mem::replace(&mut threads, count)].into_iter(), drop);
            }
            Ok(decode_in_stretches(&bytes, source.timeline(), None, &Pager::new(1 << 20)))
        };
        let samples = block_on(pool.workers().run(decode)).unwrap()?.samples;
        Some(samples.read(0..samples.count()).unwrap().into())
    }

    #[test]
    fn stretches_join_to_the_whole_and_a_damaged_file_is_left_to_one_pass() {
        let level = |n: u64| (n * n % 8191) as f32 / 32768.0;
        let samples: Vec<f32> = (0..301 * 8000 + 7).map(level).collect();
        for container in [Container::Flac, Container::Wav] {
            let mut file = encode(std::slice::from_ref(&samples), 8000, 16, container).unwrap();
            assert!(in_stretches(&file) == Some(samples.clone()));
            if container == Container::Flac {
                let middle = file.len() * 3 / 5;
                file[middle..middle + 20_000].fill(0);
                assert!(in_stretches(&file).is_none());
            }
        }
    }
}
