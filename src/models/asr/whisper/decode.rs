//! The decode loop.
//!
//! All windows start together and are never padded, so on the CPU each goes through exactly the
//! arithmetic that it would alone.

use itertools::Itertools;

use super::constraint::Constraint;
use super::decoded::{Decoded, Detection};
use super::kv_cache::KvCache;
use super::network::{Audio, Network};
use super::search::{Hypothesis, Search};
use super::settings::Window;
use super::words;
use crate::error::{Error, Result};
use crate::models::asr::Timestamps;
use crate::nn::{Batch, BatchModel};
use crate::segments::Draws;

/// A window that is being decoded.
struct Slot {
    detection: Detection,
    search: Search,
    /// The rows of the last step that its rows continue.
    parents: Vec<usize>,
}

/// Decodes the windows of `batch`, which are encoded in `cache`. Each is answered and removed as soon as it
/// is done, so those that are left after an error can be tried again.
pub fn decode<M>(network: &Network, cache: &KvCache, batch: &mut Batch<'_, M>) -> Result<()>
where
    M: BatchModel<Input = Window, Output = Decoded>,
{
    let (vocabulary, dims) = (&network.config.vocabulary, &network.config.dims);
    let settings = batch.input(0).settings.clone();
    let all_audio = |batch: &Batch<'_, M>| {
        let lengths = (0..batch.len()).map(|n| batch.input(n).positions.count() as i64).collect();
        cache.audio(0..batch.len(), None).map(|tensors| Audio { tensors, lengths })
    };
    let mut audio = all_audio(batch)?;
    let slot = |(window, logprobs): (&Window, Vec<f32>)| Slot {
        detection: Detection::new(&vocabulary.languages, window.language.as_ref(), &logprobs),
        search: Search::new(
            settings.strategy,
            vocabulary.end,
            Draws::new(settings.seed, bytemuck::cast_slice(&window.features)),
        ),
        parents: Vec::new(),
    };
    let mut slots = (0..batch.len())
        .map(|n| batch.input(n))
        .zip(network.detect(&audio)?)
        .map(slot)
        .collect_vec();
    if settings.only_detects {
        for (n, slot) in slots.iter().enumerate().rev() {
            let decoded =
                Decoded::new(&slot.detection, Hypothesis::default(), batch.input(n), vocabulary)?;
            batch.answer(n, decoded);
        }
        return Ok(());
    }

    let prefix = |slot: &Slot| {
        [
            &settings.prompt,
            &*vocabulary.task(&slot.detection.language, settings.task, settings.timestamps),
        ]
        .concat()
    };
    let prefixes = slots.iter().flat_map(prefix).collect_vec();
    let prefix_len = prefixes.len() / slots.len();
    // A short window that loops is done again, so it is given up on early.
    let share = dims.max_tokens() * settings.positions(dims) / dims.max_source_positions;
    let max_tokens = share.min(dims.max_target_positions - prefix_len);
    let (mut text, mut step) = network.prefill(cache, &audio, &prefixes, slots.len())?;

    for count in 1.. {
        let constraint = |row: &Hypothesis| {
            Constraint::after(&row.tokens, settings.timestamps, |token| vocabulary.ticks(token))
        };
        let constraints =
            slots.iter().flat_map(|slot| slot.search.rows()).map(constraint).collect_vec();
        let candidates = network.choose(&step, &constraints, &settings)?;
        let by_row = candidates.chunks(settings.strategy.candidates()).collect_vec();
        let width = constraints.len() / slots.len();
        for (n, (slot, candidates)) in slots.iter_mut().zip(by_row.chunks(width)).enumerate() {
            slot.parents =
                slot.search.advance(candidates).iter().map(|row| n * width + row).collect();
        }

        for n in (0..slots.len()).rev() {
            if slots[n].search.is_done() || count == max_tokens || batch.is_canceled(n) {
                let [own, last] = [n, batch.len() - 1].map(|n| batch.input(n).positions.count());
                let own =
                    Audio { tensors: cache.audio(n..n + 1, Some(own))?, lengths: vec![own as i64] };
                let decoded = conclude(network, &own, batch.input(n), slots.swap_remove(n))?;
                batch.answer(n, decoded);
                cache.copy(slots.len(), n, last)?;
            }
        }
        if slots.is_empty() {
            break;
        } else if audio.lengths.len() > slots.len() {
            audio = all_audio(batch)?;
        }

        let rows = slots.iter().flat_map(|slot| slot.search.rows());
        let tokens = rows.map(|row| *row.tokens.last().unwrap_or(&vocabulary.end)).collect_vec();
        let parents = slots.iter().flat_map(|slot| &slot.parents).copied().collect_vec();
        step = network.step(cache, &audio, &mut text, &tokens, &parents)?;
    }
    Ok(())
}

/// Takes the search's best result, and times its words while the window's `audio` is at hand.
fn conclude(network: &Network, audio: &Audio<'_>, window: &Window, slot: Slot) -> Result<Decoded> {
    let (vocabulary, settings) = (&network.config.vocabulary, &window.settings);
    let read = |hypothesis| Decoded::new(&slot.detection, hypothesis, window, vocabulary);
    let results: Vec<_> = slot.search.finish().into_iter().map(read).try_collect()?;
    let best = results.into_iter().min_by_key(|decoded| decoded.quality);
    let mut decoded = best.ok_or_else(|| Error::internal("a search gave nothing"))?;

    let text = decoded.segments.iter().flat_map(|segment| &segment.tokens).copied().collect_vec();
    if settings.timestamps == Timestamps::Words && !text.is_empty() {
        let language = &slot.detection.language;
        let task = vocabulary.task(language, settings.task, Timestamps::None);
        let alignment = network.align(audio, &task, &text, window.ticks)?;
        let spell = |tokens: &[_]| vocabulary.text(tokens);
        words::add(&mut decoded.segments, &alignment, language.is_spaced(settings.task), spell)?;
    }
    Ok(decoded)
}
