//! Jobs that make token ids and batches of samples. Features that need a model are checked in `tests/reference`.

use std::fs;

use itertools::Itertools;

use crate::support::{Scratch, wav};

#[test]
fn a_job_does_not_go_on_with_another_tokenizer() {
    let scratch = squares();
    let tokenizer = |id: u32| {
        format!(
            r#"{{"model": {{"type": "WordLevel", "unk_token": "?", "vocab": {{"?": 0, "full": {id}}}}}}}"#
        )
    };
    scratch.write(
        "ids.sql",
        "SELECT shard, key AS src_key, tokenize(key, 'words') AS ids FROM recordings",
    );
    scratch
        .write("words/tokenizer.json", tokenizer(7))
        .earrow("run ids.sql in -o out --limit 2")
        .exits(0);
    assert_eq!(
        scratch.rows("SELECT ids FROM read_dataset('~/out') ORDER BY src_key"),
        ["[0]", "[7]"]
    );
    scratch
        .write("words/tokenizer.json", tokenizer(8))
        .earrow("run ids.sql in -o out")
        .refuses("holds a different job (its model is");
}

/// Square waves, whose standardised samples are ±1.
fn squares() -> Scratch {
    let scratch = Scratch::new();
    for (name, len) in [("a b", 320), ("full", 640), ("long", 642), ("none", 0), ("z", 2)] {
        let samples = (0..len).map(|n| if n % 2 == 0 { 30_000 } else { -30_000 }).collect_vec();
        scratch.write(&format!("in/{name}.wav"), wav(16_000, 1, &samples));
        scratch.write(&format!("in/{name}.txt"), format!("said\n{name}"));
    }
    scratch
}

#[test]
fn a_longer_clip_is_skipped_truncated_or_split() {
    let scratch = squares();
    let run = |longer: &str| {
        let ran = scratch
            .earrow(&format!("run wav2vec2 in -o {longer} -p length=640 -p longer={longer}"))
            .exits(0);
        let counts =
            ran.stdout.split(|c: char| !c.is_numeric()).filter(|count| !count.is_empty()).join(" ");
        let query = format!(
            "SELECT key, length, text IS NULL FROM read_dataset('~/{longer}') WHERE src_key = 'long' ORDER BY key"
        );
        [vec![counts], scratch.rows(&query)].concat()
    };
    assert_eq!(run("skip"), ["3 1"]);
    assert_eq!(run("truncate"), ["4 0", "long|640|true"]);
    assert_eq!(run("split"), ["5 0", "long_000|640|true", "long_001|2|true"]);
    scratch.earrow("run wav2vec2 in -o usual -p length=640").exits(0).says("has 5 rows");
    scratch
        .earrow("run wav2vec2 in -o x -p longer=crop")
        .refuses("longer must be split or skip or truncate, not 'crop'");
    scratch
        .earrow("run wav2vec2 in -o x -p text_column=words")
        .exits(1)
        .says("No field named words");
}

#[test]
fn tensors_are_written_in_batches_with_their_keys_and_texts() {
    let scratch = squares();
    scratch.earrow("run wav2vec2 in -o job -p length=640 -p longer=skip").exits(0);
    scratch.earrow("export job -o out --format tensors --batch-size 2").exits(0).says("3 rows");
    let read = |name: &str| fs::read(scratch.path("out").join(name)).unwrap();
    assert_eq!(
        read("batch_i_filename_map_bs2.json"),
        br#"{"batch_0":["a_b","full"],"batch_1":["z"]}"#
    );
    assert_eq!(read("ground_truth_texts.txt"), b"a_b said a b\nfull said full\nz said z\n");
    let last = read("batch_1.bin")
        .as_chunks()
        .0
        .iter()
        .map(|&x| f32::from_le_bytes(x).round())
        .collect_vec();
    assert_eq!(
        (read("batch_0.bin").len(), last),
        (2 * 640 * 4, [&[1.0, -1.0][..], &[0.0; 638]].concat())
    );

    scratch.earrow("export job -o out --format tensors --batch-size 3 --overwrite").exits(0);
    assert_eq!(
        scratch.files("out"),
        [
            ".earrow-export.json",
            "batch_0.bin",
            "batch_i_filename_map_bs3.json",
            "ground_truth_texts.txt"
        ]
    );

    scratch.earrow("export job -o no --format tensors").refuses("needs --batch-size");
    let export = |query: &str| {
        let arguments = ["export", query, "-o", "no", "--format", "tensors", "--batch-size", "2"];
        crate::support::Ran::from(scratch.command(&arguments).output().unwrap())
    };
    export("SELECT key, audio FROM read_audio('in')")
        .refuses("tensors need a list of numbers called samples");
    export("SELECT key, samples(audio) AS samples FROM read_audio('in')")
        .refuses("full has 640 samples and a_b has 320");
}
