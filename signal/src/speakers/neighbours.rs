//! The pairs of vectors that are worth comparing, in time that is close to linear.

use itertools::Itertools;
use usearch::{Index, IndexOptions, MetricKind, ScalarKind};

/// Up to this many vectors, comparing all pairs takes no longer than an index.
const FEW: usize = 300;
const NEIGHBOURS: usize = 8;

/// The index could not be built.
#[derive(Debug, thiserror::Error)]
#[error("the index of voices failed: {0}")]
pub struct IndexError(String);

/// Calls `visit` with the indices of pairs of `vectors`: all pairs if they are few, and else each
/// vector with some before it that are near by cosine. The same vectors give the same pairs.
pub fn near_pairs(
    vectors: &[&[f32]],
    mut visit: impl FnMut(usize, usize),
) -> Result<(), IndexError> {
    if vectors.len() <= FEW {
        (0..vectors.len()).tuple_combinations().for_each(|(a, b)| visit(a, b));
        return Ok(());
    }
    let options = IndexOptions {
        dimensions: vectors[0].len(),
        metric: MetricKind::L2sq,
        quantization: ScalarKind::I8,
        connectivity: 16,
        expansion_add: 40,
        expansion_search: 0,
        multi: false,
    };
    let mut search = || {
        let index = Index::new(&options)?;
        // With one thread, the graph does not depend on timing.
        index.reserve_capacity_and_threads(vectors.len(), 1)?;
        // The index scales each vector to one length, so distances order them as cosines do.
        for (n, vector) in vectors.iter().enumerate() {
            // A new vector is linked to its nearest, and to others in different directions. That saves a search.
            index.add(n as u64, vector)?;
            index.neighbors(n as u64, 0).take(NEIGHBOURS).for_each(|key| visit(key as usize, n));
        }
        Ok(())
    };
    search().map_err(|error: Box<dyn std::error::Error>| IndexError(error.to_string()))
}
