//! The decode loop.
//!
//! All windows start together and are never padded, so on the CPU each goes through exactly the
//! arithmetic that it would alone.

use std::sync::Arc;

use itertools::Itertools;

use super::decoded::{Decoded, Opening};
use super::memory::Memory;
use super::network::Network;
use super::options::{Style, Timestamps};
use super::rules::Rule;
use super::search::{Hypothesis, Search};
use super::vocabulary::Language;
use super::words;
use crate::error::{Error, Result};
use crate::models::runtime::Tensor;
use crate::segments::Draws;
use crate::workers::Reply;

/// At most one window's worth of audio.
#[derive(Clone)]
pub struct Window {
    pub features: Arc<[f32]>,
    /// How much of it is not padding.
    pub ticks: usize,
    /// `None` to detect it.
    pub language: Option<Language>,
    pub style: Style,
}

pub struct Request {
    pub window: Window,
    pub reply: Reply<Decoded>,
}

/// A window that is being decoded.
struct Slot {
    opening: Opening,
    search: Search,
    /// The rows of the last step that its rows continue.
    parents: Vec<usize>,
}

/// Decodes the `requests` that are encoded in `memory`. Each is answered and removed as soon as it
/// is done, so those that are left after an error can be tried again.
pub fn decode(network: &Network, memory: &Memory, requests: &mut Vec<Request>) -> Result<()> {
    let (vocabulary, sizes) = (&network.blueprint.vocabulary, &network.blueprint.sizes);
    let style = requests[0].window.style.clone();
    let mut audio = memory.audio(0..requests.len())?;
    let slot = |(Request { window, .. }, logprobs): (&Request, Vec<f32>)| Slot {
        opening: Opening::new(&vocabulary.languages, window.language.as_ref(), &logprobs),
        search: Search::new(
            style.strategy,
            vocabulary.end,
            Draws::new(style.seed, bytemuck::cast_slice(&window.features)),
        ),
        parents: Vec::new(),
    };
    let mut slots =
        requests.iter().zip(network.open(&audio, requests.len())?).map(slot).collect_vec();

    let prefix = |slot: &Slot| {
        [&style.prompt, &*vocabulary.task(&slot.opening.language, style.task, style.timestamps)]
            .concat()
    };
    let prefixes = slots.iter().flat_map(prefix).collect_vec();
    let prefix_len = prefixes.len() / slots.len();
    // A short window that loops is done again, so it is given up on early.
    let share = sizes.max_tokens() * style.positions(sizes) / sizes.max_source_positions;
    let max_tokens = share.min(sizes.max_target_positions - prefix_len);
    let (mut text, mut step) = network.prefill(memory, &audio, &prefixes, slots.len())?;

    for count in 1.. {
        let rule = |row: &Hypothesis| {
            Rule::after(&row.tokens, style.timestamps, |token| vocabulary.ticks(token))
        };
        let rules = slots.iter().flat_map(|slot| slot.search.rows()).map(rule).collect_vec();
        let candidates = network.choose(&step, &rules, &style)?;
        let by_row = candidates.chunks(style.strategy.candidates()).collect_vec();
        let width = rules.len() / slots.len();
        for (n, (slot, candidates)) in slots.iter_mut().zip(by_row.chunks(width)).enumerate() {
            slot.parents =
                slot.search.advance(candidates).iter().map(|row| n * width + row).collect();
        }

        for n in (0..slots.len()).rev() {
            if slots[n].search.is_done() || count == max_tokens || requests[n].reply.is_canceled() {
                let decoded = conclude(
                    network,
                    &memory.audio(n..n + 1)?,
                    &requests[n].window,
                    slots.swap_remove(n),
                )?;
                let _ = requests.swap_remove(n).reply.send(Ok(decoded));
                memory.copy(slots.len(), n)?;
                audio.clear();
            }
        }
        if slots.is_empty() {
            break;
        } else if audio.is_empty() {
            audio = memory.audio(0..slots.len())?;
        }

        let rows = slots.iter().flat_map(|slot| slot.search.rows());
        let tokens = rows.map(|row| *row.tokens.last().unwrap_or(&vocabulary.end)).collect_vec();
        let parents = slots.iter().flat_map(|slot| &slot.parents).copied().collect_vec();
        step = network.step(memory, &audio, &mut text, &tokens, &parents)?;
    }
    Ok(())
}

/// Takes the search's soundest result, and times its words while the window's `audio` is at hand.
fn conclude(
    network: &Network,
    audio: &[Tensor<'_>],
    window: &Window,
    slot: Slot,
) -> Result<Decoded> {
    let (vocabulary, style) = (&network.blueprint.vocabulary, &window.style);
    let read = |hypothesis| Decoded::new(&slot.opening, hypothesis, window, vocabulary);
    let results: Vec<_> = slot.search.finish().into_iter().map(read).try_collect()?;
    let best = results.into_iter().min_by_key(|decoded| decoded.verdict);
    let mut decoded = best.ok_or_else(|| Error::internal("a search gave nothing"))?;

    let text = decoded.segments.iter().flat_map(|segment| &segment.tokens).copied().collect_vec();
    if style.timestamps == Timestamps::Words && !text.is_empty() {
        let language = &slot.opening.language;
        let task = vocabulary.task(language, style.task, Timestamps::None);
        let alignment = network.align(audio, &task, &text, window.ticks)?;
        let spell = |tokens: &[_]| vocabulary.text(tokens);
        words::add(&mut decoded.segments, &alignment, language.is_spaced(style.task), spell)?;
    }
    Ok(decoded)
}
