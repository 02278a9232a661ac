//! Seeded mixing and padding of jobs' rows: right on average, and the same every time.

use itertools::Itertools;

use crate::support::{SAMPLE, SECONDS, Scratch, assert_contains, tone};

#[test]
fn datasets_mix_by_weight_until_one_or_all_are_empty() {
    let scratch = Scratch::new();
    scratch
        .write("seconds.sql", SECONDS)
        .write("a/x.wav", tone(300.0))
        .write("b/y.wav", tone(300.0));
    scratch.earrow("run seconds.sql a -o one").exits(0);
    scratch.earrow("run seconds.sql b -o two").exits(0);
    let mix = |options: &str| {
        scratch.rows(&format!("SELECT dataset, second FROM mix_datasets(['~/one', '~/two'], {{weights: [3, 1], {options}}})"))
    };
    let of = |rows: &[String], dataset: &str| {
        rows.iter().filter_map(|row| row.strip_prefix(dataset)?.parse::<usize>().ok()).collect_vec()
    };

    let (first, all) = (mix("stop: 'first'"), mix("stop: 'all'"));
    assert_eq!(of(&first, "1|"), (0..300).collect_vec());
    // 100 are expected, with a standard deviation of 11.5.
    assert!((65..135).contains(&of(&first, "2|").len()));
    assert_eq!((&all[..first.len()], of(&all, "2|")), (&first[..], (0..300).collect_vec()));
    assert_ne!(mix("seed: 1"), first);
    assert_eq!(
        scratch.rows("SELECT count(*) FROM mix_datasets(['~/one', '~/two'], {stop: 'all'})"),
        ["600"]
    );
    assert_contains(
        &scratch.error("SELECT * FROM mix_datasets(['~/one'], {weights: [1, 2]})"),
        "2 weights for 1 folders",
    );
}

#[test]
fn the_chunks_recipe_pads_each_chunk_to_thirty_seconds() {
    let scratch = Scratch::new();
    scratch
        .earrow(&format!("run chunks {SAMPLE} -o out -p sample_rate=24000 -p random_shift=true"))
        .exits(0);
    let query = "SELECT key, array_length(samples), sample_rate, lpad > 0, lpad_s * 24000 - lpad < 1e-6, abs(lpad_s + rpad_s + tend - tstart - 30) < 0.001,
            samples[lpad + 1 : 720000 - rpad] = samples(audio, 24000), array_max(samples[1 : lpad])
        FROM read_dataset('~/out') ORDER BY key";
    let expected = ["kitchen_000", "lighthouse_000", "lighthouse_001", "station_000"]
        .map(|key| format!("{key}|720000|24000|true|true|true|true|0.0"));
    assert_eq!(scratch.rows(query), expected);
}
