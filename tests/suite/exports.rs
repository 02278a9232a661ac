//! Exports: what they hold, and what a failure or an earlier export does to them.
//!
//! That the real clients load them is tested in `tests/reference`.

use std::fs;

use itertools::Itertools;

use crate::support::{Ran, Scratch, assert_contains, gzip, noise, sweep, tar, tone, wav};

const RECIPE: &str = "SELECT key || '.' || second AS key, shard, key AS src_key, second AS i, 'second ' || second AS text, slice(audio, second, second + 1) AS audio
    FROM (SELECT *, unnest(range(0, floor(duration(audio))::BIGINT)) AS second FROM recordings)";

/// A job `out` of sixty clips: five seconds each of twelve recordings, the last six in a gzip tar.
fn job() -> Scratch {
    let scratch = Scratch::new();
    (0..6).for_each(|n| _ = scratch.write(&format!("in/r{n:02}.wav"), noise(n, 5)));
    let members = (6..12).map(|n| (format!("r{n:02}.wav"), noise(n, 5))).collect_vec();
    scratch.write(
        "in/x.tar.gz",
        gzip(&tar(&members.iter().map(|(name, bytes)| (&**name, &**bytes)).collect_vec())),
    );
    scratch.write("r.sql", RECIPE).earrow("run r.sql in -o out").exits(0);
    scratch
}

fn export(scratch: &Scratch, source: &str, flags: &str) -> Ran {
    scratch.command(&["export", source]).args(flags.split(' ')).output().unwrap().into()
}

fn contents(scratch: &Scratch, folder: &str) -> Vec<(String, Vec<u8>)> {
    scratch
        .files(folder)
        .into_iter()
        .map(|name| (name.clone(), fs::read(scratch.path(&format!("{folder}/{name}"))).unwrap()))
        .collect()
}

#[test]
fn every_format_reads_back_with_the_same_rows_and_samples() {
    let scratch = job();
    let expected =
        scratch.rows("SELECT key, text, i, samples(audio) FROM read_dataset('~/out') ORDER BY 1");
    for (flags, columns) in [
        ("--format hf --max-shard-size 300K", "key, text, i"),
        (
            "--format webdataset --gzip --audio-format wav --shuffle",
            "json_get_str(json, 'key'), txt, json_get_int(json, 'i')",
        ),
        ("--format nemo", "key, text, i"),
        ("--format audiofolder", "key, text, i"),
        (
            "--format lhotse",
            "json_get_str(supervisions, 0, 'custom', 'key'), text, json_get_int(supervisions, 0, 'custom', 'i')",
        ),
    ] {
        let folder = flags.split(' ').nth(1).unwrap();
        export(&scratch, "out", &format!("-o {folder} --split train=3,test=1 {flags}")).exits(0);
        assert!(
            scratch.rows(&format!(
                "SELECT {columns}, samples(audio) FROM read_audio('~/{folder}') ORDER BY 1"
            )) == expected,
            "{flags}"
        );
        export(&scratch, "out", &format!("-o {folder} --split train=3,test=1 {flags}"))
            .exits(0)
            .says("nothing new to do");
    }
    // A manifest points into the loose files, and has clips only of what was in the tar.
    assert_eq!(scratch.files("nemo").iter().filter(|name| name.ends_with(".flac")).count(), 30);
}

#[test]
fn tars_are_bounded_and_reproducible_and_their_keys_unique_and_dot_free() {
    let scratch = job();
    let query = "SELECT '../a.b' AS key, audio FROM read_dataset('out') ORDER BY src_key, i";
    export(&scratch, query, "-o one --format webdataset --max-shard-size 200K --threads 1")
        .exits(0);
    export(&scratch, query, "-o two --format webdataset --max-shard-size 200K --threads 3")
        .exits(0);
    assert!(contents(&scratch, "one") == contents(&scratch, "two"));
    let sizes = contents(&scratch, "one")
        .into_iter()
        .filter(|(name, _)| name.ends_with(".tar"))
        .map(|(_, bytes)| bytes.len())
        .collect_vec();
    assert!(sizes.len() >= 10 && sizes.iter().all(|&size| size <= 200 << 10), "{sizes:?}");
    assert_eq!(
        scratch.rows("SELECT count(DISTINCT key), min(key), max(key) FROM read_audio('~/one')"),
        ["60|a_b|a_b-9"]
    );
}

#[test]
fn a_split_keeps_a_recording_whole_and_does_not_move_when_data_is_added() {
    let scratch = job();
    let sides = |folder: &str| {
        scratch.rows(&format!(
            "SELECT DISTINCT src_key, shard LIKE '%test-%' FROM read_audio('~/{folder}') ORDER BY 1"
        ))
    };
    export(&scratch, "out", "-o few --format hf --split train=1,test=1 --where src_key<'r08'")
        .exits(0);
    export(&scratch, "out", "-o all --format hf --split train=1,test=1 --shuffle").exits(0);
    assert_eq!((sides("all").len(), &sides("all")[..8]), (12, &sides("few")[..]));
    assert_eq!(sides("all"), scratch.rows("SELECT DISTINCT src_key, split_of(src_key, {train: 1, test: 1}) = 'test' FROM read_dataset('~/out') ORDER BY 1"));
}

#[test]
fn a_shuffle_goes_by_its_seed_and_decodes_each_recording_once() {
    let scratch = job();
    let order = |folder: &str, flags: &str| {
        export(&scratch, "out", &format!("-o {folder} --format hf {flags}"))
            .exits(0)
            .says("decoded 12 recordings");
        scratch.rows(&format!("SELECT key FROM read_audio('~/{folder}')"))
    };
    let (plain, shuffled) = (order("plain", "--seed 1"), order("shuffled", "--shuffle --seed 1"));
    assert!(plain.is_sorted() && !shuffled.is_sorted());
    assert_eq!(order("again", "--shuffle --seed 1 --threads 1"), shuffled);
    assert_ne!(order("other", "--shuffle --seed 2"), shuffled);
}

#[test]
fn no_local_path_is_in_the_data_or_the_card() {
    let scratch = job();
    let root = scratch.path("").to_str().unwrap().trim_end_matches('/').to_owned();
    let query = format!(
        "SELECT *, -- made in {root}\n audio.uri AS uri, [audio] AS more FROM read_dataset('{root}/out') WHERE shard LIKE 'file://{root}/%'"
    );
    export(&scratch, &query, "-o hub --format hf").exits(0);
    assert!(
        contents(&scratch, "hub")
            .iter()
            .all(|(_, bytes)| !String::from_utf8_lossy(bytes).contains(&root))
    );
    assert_eq!(
        scratch.rows("SELECT max(src_shard), min(uri) FROM read_audio('~/hub')"),
        ["x.tar.gz|r00.wav"]
    );
    let card = fs::read_to_string(scratch.path("hub/README.md")).unwrap();
    ["\"num_examples\":60", "| train | 60 | 0.017 |", "read_dataset('out')", "'second ' || second"]
        .iter()
        .for_each(|part| assert_contains(&card, part));

    export(&scratch, "out", "-o two --format hf --columns text,audio").exits(0);
    assert_eq!(
        scratch
            .rows("DESCRIBE SELECT * FROM '~/two/data/train-00000-of-00001.parquet'")
            .iter()
            .map(|row| &row[..4])
            .collect_vec(),
        ["text", "audi"]
    );
    export(&scratch, "out", "-o three --format hf --columns txet")
        .refuses("cannot export the column 'txet'");
}

#[test]
fn a_failed_export_looks_unfinished_and_carries_on_once_the_source_is_found() {
    let scratch = job();
    let flags = "--format hf --max-shard-size 200K";
    export(&scratch, "out", &format!("-o clean {flags}")).exits(0);
    fs::rename(scratch.path("in/x.tar.gz"), scratch.path("away")).unwrap();
    export(&scratch, "out", &format!("-o hub {flags}"))
        .refuses("in/x.tar.gz: no such file; if it has moved, pass --map-root OLD=NEW");
    // That a compressed shard has other audio only shows once it is read.
    scratch.write("in/x.tar.gz", gzip(&tar(&[("r06.wav", &tone(5.0))])));
    export(&scratch, "out", &format!("-o hub {flags}")).exits(1);
    assert!(scratch.files("hub").iter().all(|name| name.starts_with(".earrow-staging/")));

    fs::rename(scratch.path("away"), scratch.path("in/x.tar.gz")).unwrap();
    export(&scratch, "out", &format!("-o hub {flags}")).exits(0).says("carrying on after the");
    assert!(contents(&scratch, "hub") == contents(&scratch, "clean"));

    fs::rename(scratch.path("in"), scratch.path("new place")).unwrap();
    let moved = ["export", "out", "-o", "moved", "--format", "hf", "--map-root", "in=new place"];
    Ran::from(scratch.command(&moved).output().unwrap()).exits(0).says("60 rows");
    scratch.write("new place/r03.wav", tone(5.0));
    Ran::from(scratch.command(&moved).arg("--overwrite").output().unwrap())
        .refuses("new place/r03.wav: it has changed since it was first read");
}

#[test]
fn an_earlier_export_is_replaced_only_when_asked_and_only_by_a_complete_one() {
    let scratch = job();
    export(&scratch, "out", "-o hub --format nemo --split a=1,b=1").exits(0);
    let before = contents(&scratch, "hub");
    export(&scratch, "out", "-o hub --format hf")
        .refuses("holds an export of other rows or options");
    fs::rename(scratch.path("in/x.tar.gz"), scratch.path("away")).unwrap();
    export(&scratch, "out", "-o hub --format hf --overwrite --max-shard-size 200K").exits(1);
    assert!(before.iter().all(|file| contents(&scratch, "hub").contains(file)));

    fs::rename(scratch.path("away"), scratch.path("in/x.tar.gz")).unwrap();
    scratch.write("hub/README.md", "mine");
    export(&scratch, "out", "-o hub --format hf --overwrite").refuses("README.md is in the way");
    fs::rename(scratch.path("hub/README.md"), scratch.path("hub/notes.md")).unwrap();
    export(&scratch, "out", "-o hub --format hf --overwrite").exits(0);
    assert_eq!(
        scratch.files("hub"),
        [".earrow-export.json", "README.md", "data/train-00000-of-00001.parquet", "notes.md"]
    );
    export(&scratch, "out", "-o in --format hf").refuses("in is not empty");
}

#[test]
fn an_export_can_be_filtered_in_place_or_lie_inside_its_corpus() {
    let scratch = job();
    let corpus = "SELECT key, audio FROM read_audio('in')";
    export(&scratch, corpus, "-o in/set --format nemo --sample-rate 8000").exits(0);
    export(&scratch, corpus, "-o in/set --format nemo --sample-rate 8000")
        .exits(0)
        .says("nothing new to do");
    export(
        &scratch,
        "SELECT key, audio FROM read_audio('in/set') LIMIT 3",
        "-o in/set --format nemo --overwrite",
    )
    .exits(0);
    assert_eq!(scratch.rows("SELECT sum(duration(audio)) FROM read_audio('~/in/set')"), ["15.0"]);
    assert_eq!(scratch.files("in/set").len(), 2 + 3);
}

#[test]
fn clips_in_fixed_places_are_mended_and_replaced_and_other_files_there_are_kept() {
    let scratch = job();
    export(&scratch, "out", "-o voice --format ljspeech").exits(0);
    let whole = contents(&scratch, "voice");
    assert_eq!(whole.len(), 2 + 60);
    fs::remove_file(scratch.path(&format!("voice/{}", whole[5].0))).unwrap();
    export(&scratch, "out", "-o voice --format ljspeech").exits(0);
    assert!(contents(&scratch, "voice") == whole);

    scratch.write("voice/wavs/mine.wav", tone(1.0));
    let two = "SELECT key, text, audio FROM read_audio('voice/metadata.csv') ORDER BY key LIMIT 2";
    export(&scratch, two, "-o voice --format ljspeech --overwrite").exits(0);
    assert!(contents(&scratch, "voice")[3..] == whole[2..4]);
    assert_eq!(scratch.files("voice/wavs")[0], "mine.wav");
    export(
        &scratch,
        "SELECT 'mine' AS key, text, audio FROM read_dataset('out')",
        "-o voice --format ljspeech --overwrite",
    )
    .refuses("mine.wav is in the way");
    export(&scratch, "SELECT audio FROM read_dataset('out')", "-o mute --format ljspeech")
        .refuses("needs a column text");
    export(&scratch, "out", "-o lossy --format ljspeech --audio-format opus")
        .refuses("has WAV clips");
    export(&scratch, "out", "-o lone --split test=20").exits(2).says("a lone share");
}

#[test]
fn a_rerun_mends_what_was_deleted_and_keeps_what_was_added() {
    let scratch = job();
    export(&scratch, "out", "-o nemo --format nemo").exits(0);
    let whole = contents(&scratch, "nemo");
    fs::remove_file(scratch.path(&format!("nemo/{}", whole[1].0))).unwrap();
    export(&scratch, "out", "-o nemo --format nemo").exits(0);
    assert!(contents(&scratch, "nemo") == whole);

    export(&scratch, "out", "-o hub --format hf").exits(0);
    fs::remove_dir_all(scratch.write("hub/README.md", "edited").path("hub/data")).unwrap();
    export(&scratch, "out", "-o hub --format hf").exits(0);
    assert_eq!(
        (scratch.plain_count("hub/data"), fs::read(scratch.path("hub/README.md")).unwrap()),
        (60, b"edited".into())
    );

    scratch.write("mine/clips-2024010120240131/0.wav", tone(1.0));
    export(&scratch, "out", "-o mine --format hf").refuses("mine is not empty");
}

#[test]
fn what_cannot_be_exported_is_named() {
    let scratch = job();
    export(&scratch, "SELECT audio, audio AS prompt FROM read_audio('in')", "-o a --format hf")
        .exits(0)
        .says("the column prompt is left out");
    export(&scratch, "out", "-o b --format hf --columns text")
        .exits(0)
        .says("this export has no audio");
    for format in ["hf", "nemo"] {
        export(
            &scratch,
            "SELECT slice(audio, 6, 9) FROM read_audio('in')",
            &format!("-o {format} --format {format}"),
        )
        .refuses("r00.wav: no samples from 6 s on");
    }
}

#[test]
fn a_killed_export_is_finished_by_the_same_command() {
    let scratch = job();
    let arguments = [
        "export",
        "out",
        "-o",
        "hub",
        "--format",
        "webdataset",
        "--max-shard-size",
        "100K",
        "--shuffle",
    ];
    let started = std::time::Instant::now();
    Ran::from(scratch.command(&arguments).output().unwrap()).exits(0);
    let (whole, expected) = (started.elapsed(), contents(&scratch, "hub"));
    for twentieths in sweep(&[8, 12, 15, 17, 18, 19, 20], 3) {
        fs::remove_dir_all(scratch.path("hub")).unwrap();
        let mut child =
            scratch.command(&arguments).stderr(std::process::Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole * twentieths / 20);
        child.kill().unwrap();
        child.wait().unwrap();
        Ran::from(scratch.command(&arguments).output().unwrap()).exits(0);
        assert!(contents(&scratch, "hub") == expected, "{:?}", scratch.files("hub"));
    }
}

#[test]
fn a_whole_file_passes_through_unless_something_changes() {
    let scratch = Scratch::new();
    let file = [&tone(1.0)[..], b"LIST\x04\0\0\0INFO"].concat();
    scratch.write("x.wav", &file).write("two.wav", wav(8000, 2, &[100, 300, -100, -300]));
    let encoded = |arguments: &str| {
        scratch.rows(&format!("SELECT e.path, length(encode(e.bytes, 'hex')) = {}, audio_info(e) FROM (SELECT encode_audio({arguments}) AS e)", 2 * file.len())).remove(0)
    };
    assert_eq!(
        encoded("'~/x.wav', {sample_rate: 16000}"),
        "x.wav|true|{codec: pcm_s16le, sample_rate: 16000, channels: 1, seconds: 1.0, error: }"
    );
    assert_eq!(
        encoded("'~/x.wav', {sample_rate: 192000}"),
        "x.flac|false|{codec: flac, sample_rate: 192000, channels: 1, seconds: 1.0, error: }"
    );
    assert_eq!(
        encoded("slice('~/x.wav', 0.5, 9), {format: 'wav', bits: 24}"),
        "x-00000500.wav|false|{codec: pcm_s24le, sample_rate: 16000, channels: 1, seconds: 0.5, error: }"
    );
    let query = "SELECT samples(encode_audio('~/two.wav'))[1] * 32768, samples(channel(encode_audio('~/two.wav', {format: 'flac', keep_channels: true}), 1))[2] * 32768";
    assert_eq!(scratch.rows(query), ["200.0|-300.0"]);
    assert_contains(
        &scratch.error("SELECT encode_audio('~/x.wav', {format: 'aac'})"),
        "format must be flac or wav or opus or mp3, not aac",
    );
}
