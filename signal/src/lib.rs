//! earrow's algorithms on samples, segments, speakers and text: plain Rust on slices, without Arrow or files.
//!
//! They are a crate of their own so that tests run them optimised.

pub mod align;
pub mod audio;
pub mod copies;
pub mod segments;
pub mod speakers;
pub mod text;

/// Property tests try the same cases on every run, unless `PROPTEST_RNG_SEED` chooses others.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let usual = Config { failure_persistence: None, ..Config::default() };
    match usual.rng_seed {
        RngSeed::Random => Config { rng_seed: RngSeed::Fixed(0), ..usual },
        RngSeed::Fixed(_) => usual,
    }
}
