//! From the overlapping windows of pyannote's segmentation model to short pieces of speech.
//!
//! The model numbers the speakers of each window afresh, and often takes two similar voices for one.
//! So its windows only say how many people talk and where a speaker may change. Who talks is left to
//! the pieces' embeddings, with the windows as a second opinion.

use std::ops::Range;

use itertools::Itertools;

use crate::segments::Segment;

/// The most speakers that the model tells apart in one window.
pub const LOCAL_SPEAKERS: usize = 3;
/// A window's number, and how much of some speech each of its local speakers has.
pub type Presence = (u32, [f32; LOCAL_SPEAKERS]);

/// The samples from one frame to the next, and before the first frame's share of its 991.
const HOP: usize = 270;
const LEAD: usize = 360;
/// The samples in a window, and what those of a shorter recording's one window are a multiple of.
const WINDOW: usize = 160_000;
const WINDOW_GRAIN: usize = 16_000;
/// The frames from one window to the next: 2 s, so that five windows hear each frame.
const STEP: usize = 120;
/// The frames of the longest piece, 1.86 s, and of the shortest that is embedded, 0.4 s.
const MAX_FRAMES: usize = 110;
const MIN_FRAMES: usize = 24;
/// The mean probabilities over which a frame is speech, and overlapped speech. The model misses far more than it makes up.
const SPEECH: f32 = 0.35;
const OVERLAP: f32 = 0.3;
/// An overlap needs so many frames of this probability. In telephone speech, the model often half hears a second voice.
const SURE_OVERLAP: f32 = 0.6;
const SURE_FRAMES: usize = 15;

/// What the windows of one recording have said so far.
pub struct Timeline {
    samples: usize,
    frames: Vec<Frame>,
    /// Each window's first frame, and each local speaker's probability in its frames, in 255ths.
    windows: Vec<(usize, Vec<[u8; LOCAL_SPEAKERS]>)>,
}

#[derive(Clone, Copy, Default)]
struct Frame {
    windows: u8,
    /// Sums over the windows, in 255ths.
    speech: u16,
    overlap: u16,
    /// Whether any window has a change of speaker here.
    is_change: bool,
}

impl Frame {
    /// Whether the mean of a `sum` over the windows is above a `probability`.
    fn passes(&self, sum: u16, probability: f32) -> bool {
        f32::from(sum) > probability * 255.0 * f32::from(self.windows)
    }

    fn speakers(&self) -> usize {
        usize::from(self.passes(self.speech, SPEECH))
            * (1 + usize::from(self.passes(self.overlap, OVERLAP)))
    }
}

/// A short stretch in which the same people talk throughout.
pub struct Piece {
    /// Its samples in the recording.
    pub samples: Range<usize>,
    /// Whether it needs an embedding. Those that are too short for one, or are overlapped, do not.
    pub is_embedded: bool,
    pub(super) is_overlap: bool,
    /// Scaled so that the product of two counts a pair of seconds once, however many windows heard it.
    pub(super) presence: Vec<Presence>,
}

impl Piece {
    pub(super) fn span(&self) -> Segment {
        let seconds = |sample: usize| sample as f64 / f64::from(Timeline::RATE);
        Segment { start: seconds(self.samples.start), end: seconds(self.samples.end) }
    }
}

impl Timeline {
    /// The sample rate, in Hz.
    pub const RATE: u32 = 16_000;
    /// The model's classes: silence, each of three speakers alone, and their pairs.
    pub const CLASSES: usize = 7;

    /// Starts on a recording of so many `samples`.
    pub fn new(samples: usize) -> Self {
        Self { samples, frames: Vec::new(), windows: Vec::new() }
    }

    /// The samples in each of this recording's windows.
    pub fn window(&self) -> usize {
        self.samples.max(1).next_multiple_of(WINDOW_GRAIN).min(WINDOW)
    }

    /// The first sample of each window. The last window may reach past the recording's end.
    pub fn starts(&self) -> impl Iterator<Item = usize> + use<> {
        let last = self.samples.saturating_sub(WINDOW).div_ceil(HOP);
        (0..last).step_by(STEP).chain([last]).map(|frame| frame * HOP)
    }

    /// Adds the next window, which has this `start` and each frame's probability of each class.
    pub fn add(&mut self, start: usize, probabilities: &[[f32; Self::CLASSES]]) {
        let (first, level) = (start / HOP, |probability: f32| (probability * 255.0).round() as u8);
        self.frames.resize(first + probabilities.len(), Frame::default());
        let mut last_alone = None;
        for (at, classes) in (first..).zip(probabilities) {
            let frame = &mut self.frames[at];
            frame.windows += 1;
            frame.speech += u16::from(level(1.0 - classes[0]));
            frame.overlap += u16::from(level(classes[4..].iter().sum()));
            if let Some(speaker @ 1..=3) = classes.iter().position_max_by(|a, b| a.total_cmp(b))
                && let Some((before, other)) = last_alone.replace((at, speaker))
                && other != speaker
            {
                self.frames[(before + at).div_ceil(2)].is_change = true;
            }
        }
        let local = |&[_, a, b, c, ab, ac, bc]: &[f32; 7]| {
            [a + ab + ac, b + ab + bc, c + ac + bc].map(level)
        };
        self.windows.push((first, probabilities.iter().map(local).collect()));
    }

    /// The pieces of all speech, in order. If there is any, at least one is embedded.
    pub fn pieces(mut self) -> Vec<Piece> {
        self.frames.truncate(self.samples.saturating_sub(LEAD).div_ceil(HOP));
        for run in self.frames.chunk_by_mut(|a, b| a.speakers() == b.speakers()) {
            if run.iter().filter(|frame| frame.passes(frame.overlap, SURE_OVERLAP)).count()
                < SURE_FRAMES
            {
                run.iter_mut().for_each(|frame| frame.overlap = 0);
            }
        }
        let (mut pieces, mut start) = (Vec::new(), 0);
        for run in self.frames.chunk_by(|a, b| a.speakers() == b.speakers() && !b.is_change) {
            let count = if run[0].speakers() > 0 { run.len().div_ceil(MAX_FRAMES) } else { 0 };
            let edge = |n: usize| start + n * run.len() / count;
            pieces.extend((0..count).map(|n| self.piece(edge(n)..edge(n + 1))));
            start += run.len();
        }
        if !pieces.iter().any(|piece| piece.is_embedded)
            && let Some(longest) = pieces.iter_mut().max_by_key(|piece| piece.samples.len())
        {
            longest.is_embedded = true;
        }
        pieces
    }

    fn piece(&self, frames: Range<usize>) -> Piece {
        let Frame { windows, .. } = self.frames[frames.start];
        let scale = HOP as f32 / Self::RATE as f32 / 255.0 / f32::from(windows).sqrt();
        let from = self.windows.partition_point(|(first, own)| first + own.len() <= frames.start);
        let heard = self.windows[from..].iter().take_while(|(first, _)| *first < frames.end);
        let presence = (from as u32..).zip(heard).map(|(window, (first, own))| {
            let own = &own[frames.start.saturating_sub(*first)..own.len().min(frames.end - first)];
            (
                window,
                std::array::from_fn(|n| {
                    scale * own.iter().map(|frame| f32::from(frame[n])).sum::<f32>()
                }),
            )
        });
        // The first frame's samples begin with the recording's, and the last frame's end with them.
        let sample = |frame: usize| match frame {
            0 => 0,
            _ if frame == self.frames.len() => self.samples,
            _ => LEAD + frame * HOP,
        };
        let is_overlap = self.frames[frames.start].speakers() > 1;
        Piece {
            samples: sample(frames.start)..sample(frames.end),
            is_embedded: !is_overlap && frames.len() >= MIN_FRAMES,
            is_overlap,
            presence: presence.collect(),
        }
    }
}
