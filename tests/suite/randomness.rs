//! Seeded cutting, padding, splitting and mixing: right on average, and the same every time.

use itertools::Itertools;

use crate::support::{SAMPLE, SECONDS, Scratch, assert_contains, tone};

fn rows(query: &str) -> Vec<String> {
    Scratch::new().rows(query)
}

#[test]
fn padding_goes_on_the_right_or_is_shared_by_seed_and_key() {
    assert_eq!(
        rows(
            "SELECT pad_samples([1, 2], 4), padding(2, 4), pad_samples([1, 2], 1, {truncate: true}), pad_samples(NULL, 3)"
        ),
        ["[1.0, 2.0, 0.0, 0.0]|{lpad: 0, rpad: 2}|[1.0]|"]
    );
    assert_contains(
        &Scratch::new().error("SELECT pad_samples([1, 2], 1)"),
        "2 samples do not fit in 1",
    );

    let shifted = |seed: u32, keys: &str| {
        let options = format!("{{random_shift: true, seed: {seed}, key: value}}");
        format!(
            "SELECT value, pad_samples([7], 4, {options}) AS padded, padding(1, 4, {options}) AS pad FROM {keys}"
        )
    };
    let spread = format!(
        "SELECT pad.lpad, pad.rpad, padded[pad.lpad + 1], count(*) BETWEEN 900 AND 1100 FROM ({}) GROUP BY 1, 2, 3 ORDER BY 1",
        shifted(1, "range(4000)")
    );
    assert_eq!(rows(&spread), ["0|3|7.0|true", "1|2|7.0|true", "2|1|7.0|true", "3|0|7.0|true"]);
    assert_eq!(rows(&shifted(1, "range(20)"))[10..], rows(&shifted(1, "range(10, 20)")));
    assert_ne!(rows(&shifted(1, "range(20)")), rows(&shifted(2, "range(20)")));
}

#[test]
fn the_worked_example_of_padding_holds() {
    let scratch = Scratch::new();
    scratch.write("x.wav", crate::support::wav(44_100, 1, &vec![0; 44_100 * 11]));
    // 0.00844 as a float16.
    let query = "SELECT n, padding(n, 30 * 44100)['rpad'] FROM (SELECT array_length(samples(slice('~/x.wav', 0.00843811035, 10.0625))) AS n)";
    assert_eq!(scratch.rows(query), ["443384|879616"]);
}

#[test]
fn random_cutting_shortens_about_as_often_as_its_rule_says() {
    // The second segment starts a new chunk if the limit is scaled, at even odds, to under 14 / 28:
    // a chance of 0.5 × (0.5 − 0.05) / 0.95 = 0.237.
    let cut = "cardinality(merge_segments([[0, 1], [13, 14]], {random_cut: true, seed: 3, key: value})) - 1";
    assert_eq!(
        rows(&format!("SELECT abs(avg({cut}) - 0.237) < 0.015 FROM range(10000)")),
        ["true"]
    );
    assert_eq!(
        rows(&format!("SELECT {cut} FROM range(40)"))[20..],
        rows(&format!("SELECT {cut} FROM range(20, 40)"))
    );
}

#[test]
fn speakers_never_merge() {
    let turns = "[{tstart: 0, tend: 1, speaker: 'a'}, {tstart: 2, tend: 3, speaker: 'a'}, {tstart: 2.5, tend: 2.75, speaker: 'b'}, {tstart: 5, tend: 6, speaker: 'a'}]";
    assert_eq!(
        rows(&format!(
            "SELECT c.speaker, c.tstart, c.tend FROM (SELECT unnest(merge_segments({turns})) AS c)"
        )),
        ["a|0.0|3.0", "b|2.5|2.75", "a|5.0|6.0"]
    );
}

#[test]
fn splits_follow_their_weights() {
    let shares = "SELECT split_of(value, {train: 8, never: 0, test: 2}) AS split, round(count(*) / 20000.0, 1) FROM range(20000) GROUP BY 1 ORDER BY 1";
    assert_eq!(rows(shares), ["test|0.2", "train|0.8"]);
    assert_eq!(
        rows(
            "SELECT bool_and(split_of(value, {a: 1, b: 1}) = split_of(value::TEXT, {a: 0.5, b: 0.5})), split_of(NULL, {a: 1}) FROM range(99)"
        ),
        ["true|"]
    );
    assert_contains(
        &Scratch::new().error("SELECT split_of(1, {a: -1})"),
        "weights must be numbers from 0 up",
    );
}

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
