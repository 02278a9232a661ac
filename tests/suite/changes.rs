//! Correcting a job's rows, removing recordings, and taking changes back.

use std::fs;

use crate::support::{Scratch, assert_contains, noise, sample, tar};

/// A row for each `$length` seconds.
const RECIPE: &str = "-- $length = 1
SELECT key || '_' || i AS key, shard, key AS src_key, (i * $length)::DOUBLE AS tstart, ((i + 1) * $length)::DOUBLE AS tend,
       'heard ' || i AS text, 0.5 AS score, slice(audio, i * $length, (i + 1) * $length) AS audio
FROM (SELECT *, unnest(range(0, floor(duration(audio) / $length)::BIGINT)) AS i FROM recordings)";
const RUN: &str = "run r.sql in -o out";
const CORRECTED: &str = "SELECT * EXCEPT (shard, src_key, tstart, tend, score, audio, corrected)
    FROM read_dataset('~/out') WHERE corrected ORDER BY key";
const RECORDINGS: &str = "SELECT key FROM read_status('~/out') ORDER BY key";

fn job() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in/a.wav", noise(1, 2)).write("in/b.wav", noise(2, 2)).write("r.sql", RECIPE);
    scratch.write("in/x.tar", tar(&[("c.wav", &noise(3, 2))])).earrow(RUN).exits(0);
    scratch
}

fn correct(scratch: &Scratch, table: impl AsRef<[u8]>) -> crate::support::Ran {
    scratch.write("fixes.csv", table).earrow("correct out fixes.csv")
}

fn remove(scratch: &Scratch, condition: &str) {
    scratch.run(&["remove", "out", "--where", condition, "--yes"]).exits(0);
}

#[test]
fn a_table_is_read_however_a_spreadsheet_saves_it() {
    let scratch = job();
    let utf16 = "\u{feff}key\ttext\tkeep\r\na_1\tCafé, = 3\t\r\nb_0\t\tFALSE\r\n".encode_utf16();
    for table in [
        "key,text,keep\na_1,\"Café, = 3\",\nb_0,,false\n".into(),
        "\u{feff}Key;Text;Keep;;\r\na_1;Café, = 3;;;\r\n;;;;\r\nb_0;heard 0;no;;\r\n".into(),
        "Review of week 3,,\n\nKEY,TEXT,KEEP\n a_1 ,\"Café, = 3\",TRUE\nb_0,,0\nc_0,,\n".into(),
        utf16.flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    ] {
        correct(&scratch, table).exits(0).says("corrected 2 rows");
        assert_eq!(scratch.rows(CORRECTED), ["a_1|Café, = 3|true|heard 1", "b_0|heard 0|false|"]);
        scratch.earrow("correct out fixes.csv").exits(0).says("nothing to change");
        scratch.earrow("undo out").exits(0);
    }
    scratch.earrow("undo out").refuses("no correction or relabelling to undo");
}

#[test]
fn a_faulty_table_is_refused_whole_with_its_cause() {
    let scratch = job();
    let files = scratch.files("out");
    for (table, message) in [
        ("key,text\na_0,good\nz_9,bad\n", "no row has the key z_9; nothing is applied"),
        ("name,text\na_0,x\n", "no header with a column key"),
        ("key,txet\na_0,x\n", "no column txet"),
        ("key,keep\na_0,maybe\n", "line 2: keep must be true or false, not 'maybe'"),
        ("key,text\na_0,one\na_0,two\n", "lines 2 and 3 are both for a_0"),
        ("key,text\n,x\n", "line 2 has no key"),
        ("key,text,tstart\na_1,x,0.4\n", "now other audio"),
    ] {
        correct(&scratch, table).refuses(message);
    }
    assert_eq!(scratch.files("out"), files);
}

#[test]
fn a_correction_stays_with_its_audio_and_with_no_other() {
    let scratch = job();
    correct(&scratch, "key,speaker\na_0,ann\nb_0,bob\nc_0,cy\n").exits(0);
    // One recording is renamed, and another gets other audio under its name.
    scratch.rename("in/a.wav", "in/z.wav").write("in/b.wav", noise(9, 2)).earrow(RUN).exits(0);
    let speakers =
        "SELECT src_key, tstart, speaker FROM read_dataset('~/out') WHERE corrected ORDER BY 1";
    assert_eq!(scratch.rows(speakers), ["c|0.0|cy", "z|0.0|ann"]);
    assert_contains(&scratch.earrow("history out").exits(0).stdout, "b_0");

    scratch.earrow(&format!("{RUN} -p length=2 --overwrite")).exits(0);
    assert_eq!(scratch.rows(speakers), [""; 0]);
    correct(&scratch, "key,speaker\nc_0,cy\n").refuses("c_0 got these values before");
    correct(&scratch, "key,speaker,tstart\nc_0,cy,0\n").exits(0);
}

#[test]
fn copies_keep_their_own_corrections_and_removals_through_a_move() {
    let scratch = job();
    scratch.write("in/a2.wav", noise(1, 2)).write("in/a3.wav", noise(1, 2)).earrow(RUN).exits(0);
    correct(&scratch, "key,text\na_0,one\na2_1,two\n").exits(0);
    let removal = scratch.run(&["remove", "out", "--where", "src_key = 'a3'", "--yes"]);
    removal.exits(0).says("1 of them have a copy with the same audio, which stays");
    scratch.rename("in", "moved").earrow("run r.sql moved -o out").exits(0);
    assert_eq!(scratch.rows(CORRECTED), ["a2_1|two|heard 1", "a_0|one|heard 0"]);
    assert_eq!(scratch.rows(RECORDINGS), ["a", "a2", "b", "c"]);
}

#[test]
fn a_second_pass_reads_the_corrections_and_its_own_rows_are_not_called_corrected() {
    let scratch = job();
    correct(&scratch, "key,text,speaker\na_0,mended,ann\n").exits(0);
    let recipe =
        "-- carry: fields\nSELECT shard, key AS src_key, key, upper(text) AS text FROM recordings";
    scratch.write("second.sql", recipe).earrow("run second.sql out -o second").exits(0);
    assert_eq!(
        scratch.rows("SELECT text FROM read_dataset('~/second') WHERE speaker = 'ann'"),
        ["MENDED"]
    );
    assert_contains(
        &scratch.error("SELECT corrected FROM read_dataset('~/second')"),
        "No field named corrected",
    );
}

#[test]
fn a_row_whose_language_is_corrected_is_relabelled_in_that() {
    let scratch = Scratch::new();
    scratch
        .write("in/s.flac", sample("station.flac"))
        .earrow("transcribe in -o out --model tiny")
        .exits(0);
    let relabel = || scratch.earrow("relabel out --where true --model tiny --no-fallback").exits(0);
    relabel().says("relabelled 1 rows");
    relabel().says("nothing to relabel");
    correct(&scratch, "key,language\ns_000,German\n").exits(0);
    relabel().says("relabelled 1 rows");
    assert_eq!(
        [scratch.plain_count("out/data"), scratch.plain_count("out/data/language=de")],
        [1, 1]
    );
}

#[test]
fn undoing_one_correction_keeps_the_others_and_the_history_lists_all() {
    let scratch = job();
    correct(&scratch, "key,text,speaker\na_0,first,ann\nb_0,first,\n").exits(0);
    correct(&scratch, "key,text\na_0,second\n").exits(0);
    scratch.earrow("undo out --change 1").exits(0);
    assert_eq!(scratch.rows(CORRECTED), ["a_0|second||heard 0"]);

    let history = scratch.earrow("history out").exits(0).stdout;
    let lines: Vec<_> = history.lines().filter(|line| line.contains("fixes.csv")).collect();
    for (line, part) in lines.iter().zip(["undone", "in force", "undo "]) {
        assert_contains(line, part);
    }
    assert_eq!(lines.len(), 3);
}

#[test]
fn a_key_that_two_folders_share_needs_its_shard() {
    let scratch = job();
    scratch.write("more/a.wav", noise(7, 1)).earrow("run r.sql in more -o out").exits(0);
    correct(&scratch, "key,text\na_0,x\n").refuses("add the column shard");
    correct(&scratch, "key,text,shard\na_0,x,more\n").exits(0);
    assert_eq!(
        scratch.rows("SELECT shard FROM read_dataset('~/out') WHERE corrected"),
        ["file://~/more"]
    );

    scratch.earrow("export out -o hub --format hf").exits(0);
    assert_eq!(
        scratch.rows("SELECT count(*), count(DISTINCT key) FROM '~/hub/data/*.parquet'"),
        ["7|7"]
    );
}

#[test]
fn removal_asks_first_and_lasts_through_reruns_and_renames() {
    let scratch = job();
    correct(&scratch, "key,text\na_0,private\nb_0,public\n").exits(0);
    let asked = scratch.run(&["remove", "out", "--where", "key = 'a_1'"]).exits(1);
    asked.says("1 recordings (0.00 h) and all their 2 rows: a").says("pass --yes");
    assert_eq!(scratch.plain_count("out/data"), 6);

    remove(&scratch, "key IN ('a_1', 'c_0')");
    scratch.earrow(RUN).exits(0).says("nothing new");
    scratch.rename("in/a.wav", "in/renamed.wav").earrow(&format!("{RUN} --overwrite")).exits(0);
    assert_eq!((scratch.rows(RECORDINGS), scratch.plain_count("out/data")), (vec!["b".into()], 2));
    let [kept] = &scratch.files("out/_earrow/changes")[..] else {
        panic!("a removed text is still stored")
    };
    scratch.write(
        "kept.parquet",
        fs::read(scratch.path(&format!("out/_earrow/changes/{kept}"))).unwrap(),
    );
    assert_eq!(scratch.rows("SELECT text FROM '~/kept.parquet'"), ["public"]);
}

#[test]
fn missing_recordings_are_named_skipped_and_removed_unless_their_input_is_out_of_reach() {
    let scratch = job();
    scratch.rename("in", "unmounted");
    scratch.earrow("remove out --missing --yes").exits(1);
    scratch.rename("unmounted", "in");
    assert_eq!(scratch.rows(RECORDINGS), ["a", "b", "c"]);

    ["in/a.wav", "in/x.tar"]
        .into_iter()
        .for_each(|name| fs::remove_file(scratch.path(name)).unwrap());
    scratch.earrow("export out -o hub --format hf").exits(1).says("a.wav").says("x.tar");
    assert_eq!(scratch.files("hub"), [""; 0]);
    scratch
        .earrow("export out -o hub --format hf --skip-missing")
        .exits(0)
        .says("train has 2 rows");

    scratch.earrow("remove out --missing --yes").exits(0).says("removed 2 recordings");
    assert_eq!(scratch.rows(RECORDINGS), ["b"]);
}

#[test]
fn a_failed_file_that_is_deleted_is_forgotten() {
    let scratch = job();
    scratch.write("in/bad.wav", "no audio").earrow(RUN).exits(3);
    fs::remove_file(scratch.path("in/bad.wav")).unwrap();
    scratch.earrow(RUN).exits(0);
    assert_eq!(scratch.rows(RECORDINGS), ["a", "b", "c"]);
}
