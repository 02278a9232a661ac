//! What a rerun makes of a corpus that has been edited, moved or reached in another way.

use std::fs;

use crate::support::{HIGHEST, SECONDS, Scratch, noise, tar};

const NAMES: &str = "SELECT DISTINCT shard, src_key FROM read_dataset('~/out') ORDER BY 1, 2";

fn scratch(recipe: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("in/a.wav", noise(1, 1))
        .write("in/show/b.wav", noise(2, 2))
        .write("r.sql", recipe);
    scratch
}

/// Sets a sample that the fingerprint does not read to half of full scale and more.
fn click(wav: &mut [u8]) {
    let at = wav.len() / 4 / 2 * 2;
    wav[at..at + 2].copy_from_slice(&24_576_i16.to_le_bytes());
}

#[test]
fn an_edit_that_keeps_the_size_is_redone_and_a_touch_is_not() {
    let (scratch, mut clicked) = (scratch(HIGHEST), noise(3, 3));
    let write = |audio: &[u8]| {
        scratch
            .write("in/loose.wav", audio)
            .write("in/x.tar", tar(&[("member.wav", audio), ("other.wav", &noise(4, 1))]));
        scratch
            .write("listed/row.wav", audio)
            .write("listed/m.jsonl", r#"{"audio_filepath": "row.wav"}"#);
        scratch.earrow("run r.sql in listed -o out").exits(0)
    };
    write(&clicked).says("done: 6 recordings");
    write(&clicked).says("nothing new");
    click(&mut clicked);
    write(&clicked).says("done: 3 recordings").says("has 6 rows");
    assert_eq!(
        scratch.rows("SELECT src_key FROM read_dataset('~/out') WHERE highest = 0.75 ORDER BY 1"),
        ["loose", "member", "row"]
    );
}

#[test]
fn a_changed_side_input_redoes_the_recordings_that_it_bears_on() {
    let scratch = scratch(
        "SELECT shard, key AS src_key, speaker FROM recordings JOIN read_rttm('t.rttm') AS t USING (key)",
    );
    let run = |speaker: &str| {
        let turn = |key, speaker| format!("SPEAKER {key} 1 0 1 <NA> <NA> {speaker} <NA> <NA>\n");
        scratch
            .write("t.rttm", turn("a", "one") + &turn("show/b", speaker))
            .earrow("run r.sql in -o out")
            .exits(0)
    };
    run("two").says("done: 2 recordings");
    run("two").says("nothing new");
    run("six").says("done: 1 recordings");
    assert_eq!(
        scratch.rows("SELECT speaker FROM read_dataset('~/out') ORDER BY src_key"),
        ["one", "six"]
    );

    scratch.write("keep.txt", "a").write("voice.wav", noise(5, 1)).write(
        "r.sql",
        "SELECT shard, key AS src_key, duration('voice.wav') AS s FROM recordings WHERE key IN (SELECT line FROM read_lines('keep.txt'))",
    );
    let run = || scratch.earrow("run r.sql in -o kept").exits(0);
    let rows = || scratch.rows("SELECT src_key, s FROM read_dataset('~/kept')");
    run();
    scratch.write("keep.txt", "show/b");
    run();
    assert_eq!(rows(), ["show/b|1.0"]);
    scratch.write("voice.wav", noise(5, 2));
    run();
    assert_eq!(rows(), ["show/b|2.0"]);
}

#[test]
fn recordings_that_have_moved_have_their_rows_once() {
    let scratch = scratch(SECONDS);
    scratch
        .write("in/x.tar", tar(&[("c.wav", &noise(3, 1))]))
        .earrow("run r.sql in -o out")
        .exits(0);
    scratch
        .rename("in/a.wav", "in/z.wav")
        .earrow("run r.sql in -o out")
        .exits(0)
        .says("done: 1 recordings");
    scratch.rename("in", "new").earrow("run r.sql new -o out").exits(0).says("has 4 rows");
    assert_eq!(
        scratch.rows(NAMES),
        ["file://~/new|show/b", "file://~/new|z", "file://~/new/x.tar|c"]
    );
    assert_eq!((scratch.plain_count("out/data"), scratch.plain_count("out/status")), (4, 3));
    scratch.earrow("export out -o hub --format hf").exits(0).says("has 4 rows");
}

#[test]
fn a_copy_beside_its_original_is_another_recording() {
    let scratch = scratch(SECONDS);
    scratch.earrow("run r.sql in -o out").exits(0);
    // The original is not among these inputs, but is still there.
    scratch
        .write("in/twin.wav", noise(1, 1))
        .earrow("run r.sql in/twin.wav -o out")
        .exits(0)
        .says("has 4 rows");
    scratch
        .write("copy/b.wav", noise(2, 2))
        .earrow("run r.sql copy -o out")
        .exits(0)
        .says("warning: b has the same audio as show/b")
        .says("has 6 rows");
}

#[test]
fn a_folder_and_one_inside_it_give_their_recordings_once() {
    for (first, second, new) in
        [("in", "in/show", "nothing new"), ("in/show", "in", "done: 1 recordings")]
    {
        let scratch = scratch(SECONDS);
        scratch.earrow(&format!("run r.sql {first} -o out")).exits(0);
        let run = || scratch.earrow(&format!("run r.sql {second} -o out")).exits(0);
        run().says(new).says("has 3 rows");
        scratch.write("in/show/b.wav", noise(2, 5));
        run().says("done: 1 recordings").says("has 6 rows");
    }
}

#[test]
fn a_recipe_that_combines_recordings_never_loses_rows_to_a_limit_or_a_missing_disk() {
    let scratch = scratch("SELECT key FROM recordings WHERE duration(audio) > 0 ORDER BY key");
    let lines = |paths: &[&str]| {
        paths.iter().map(|path| format!("{{\"audio_filepath\": \"{path}\"}}\n")).collect::<String>()
    };
    scratch
        .write("in/m.jsonl", lines(&["a.wav", "show/b.wav"]))
        .earrow("run r.sql in/m.jsonl -o out")
        .exits(0);
    scratch
        .write("in/a.wav", noise(9, 1))
        .earrow("run r.sql in/m.jsonl -o out --limit 1")
        .exits(0)
        .says("has 2 rows");
    fs::remove_file(scratch.path("in/show/b.wav")).unwrap();
    scratch.earrow("run r.sql in/m.jsonl -o out").refuses("show/b.wav: no such file");
    assert_eq!(scratch.rows("SELECT key FROM read_dataset('~/out')"), ["a", "show/b"]);
}

#[test]
fn a_float_of_seventeen_digits_is_the_same_parameter_again() {
    let scratch = scratch("-- $x = 1.0\nSELECT shard, key AS src_key, $x AS x FROM recordings");
    for x in [0.1 + 0.2, 0.988_999_999_999_999_9, 1.0 / 7.0, 212.918_907_267_134_59] {
        let run = || scratch.earrow(&format!("run r.sql in -o out{x} -p x={x}")).exits(0);
        run();
        run().says("nothing new");
    }
}

#[test]
fn a_value_too_long_for_a_folder_fails_its_recording_alone() {
    let scratch = scratch("SELECT shard, key AS src_key, text FROM recordings");
    scratch.write("in/a.txt", "語".repeat(29)).write("in/show/b.txt", "short");
    scratch
        .earrow("run r.sql in -o out --partition-by text")
        .exits(3)
        .says("a failed: a value of text is too long");
    assert_eq!(scratch.rows("SELECT src_key, text FROM read_dataset('~/out')"), ["show/b|short"]);
}

#[test]
fn later_passes_keep_the_original_recording_and_the_place_in_it() {
    let scratch = Scratch::new();
    let halves = "SELECT key || '_' || half AS key, shard, key AS src_key, half * s AS tstart, (half + 1) * s AS tend, slice(audio, half * s, (half + 1) * s) AS audio
        FROM (SELECT shard, key, audio, duration(audio) / 2 AS s, unnest([0, 1]) AS half FROM recordings)";
    scratch.write("in/a.wav", noise(1, 8)).write("r.sql", halves);
    for (input, output) in [("in", "one"), ("one", "two"), ("two", "three")] {
        scratch.earrow(&format!("run r.sql {input} -o {output}")).exits(0);
    }
    let expected: Vec<_> =
        (0..8).map(|second| format!("file://~/in|a|{second}.0|{}.0", second + 1)).collect();
    assert_eq!(scratch.rows("SELECT root_shard, root_key, root_tstart, root_tend FROM read_dataset('~/three') ORDER BY key"), expected);
    let ran = scratch.earrow("export three -o hub --format nemo --split a=1,b=1,c=1,d=1").exits(0);
    ran.says("has 8 rows");
}
