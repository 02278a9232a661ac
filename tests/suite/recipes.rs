//! Users' own recipes: their parameters, their errors, and those that combine recordings.

use crate::support::{Ran, SAMPLE, Scratch, tar, tone};

/// `a`, `b` and `c`, of one, two and three seconds, whose texts are 1, x and 3.
fn run(recipe: &str) -> (Scratch, Ran) {
    let scratch = Scratch::new();
    let (a, b, c) = (tone(1.0), tone(2.0), tone(3.0));
    scratch.write(
        "in/x.tar",
        tar(&[
            ("a.wav", &a),
            ("a.txt", b"1"),
            ("b.wav", &b),
            ("b.txt", b"x"),
            ("c.wav", &c),
            ("c.txt", b"3"),
        ]),
    );
    let ran = scratch.write("r.sql", recipe).earrow("run r.sql in -o out");
    (scratch, ran)
}

#[test]
fn an_edited_copy_of_the_built_in_recipe_runs() {
    let scratch = Scratch::new();
    let copy = scratch
        .earrow("run transcribe --show")
        .exits(0)
        .stdout
        .replace("FROM heard", "FROM heard WHERE t.text ILIKE '%train%'");
    scratch
        .write("mine.sql", copy)
        .earrow(&format!("run mine.sql {SAMPLE} -o out -p model=tiny"))
        .exits(0);
    assert_eq!(
        scratch.rows("SELECT key, status, error FROM read_status('~/out') ORDER BY key"),
        [
            "kitchen|empty|no row left by the query",
            "lighthouse|empty|no row left by the query",
            "station|ok|"
        ]
    );
}

#[test]
fn an_error_in_sql_fails_only_the_recording_that_causes_it() {
    let (scratch, ran) = run("SELECT shard, key AS src_key, txt::INT AS n FROM recordings");
    ran.exits(3).says("b failed: Cast error");
    assert_eq!(scratch.rows("SELECT src_key, n FROM read_dataset('~/out')"), ["a|1", "c|3"]);
}

#[test]
fn a_recording_that_fails_in_one_row_commits_none() {
    let recipe = "SELECT shard, key AS src_key, vad(channel(audio, n)) AS speech
        FROM (SELECT *, unnest(CASE key WHEN 'b' THEN [0, 5] ELSE [0] END) AS n FROM recordings)";
    let (scratch, ran) = run(recipe);
    ran.exits(3).says("no channel 5");
    assert_eq!(scratch.rows("SELECT src_key FROM read_dataset('~/out')"), ["a", "c"]);
}

#[test]
fn rows_must_name_their_recording() {
    for recipe in [
        "SELECT key FROM recordings",
        "SELECT shard, upper(key) AS src_key FROM recordings",
        "SELECT shard, txt AS src_key FROM recordings",
    ] {
        run(recipe).1.refuses("r.sql: its rows must say which recording they are from");
    }
    run("SELECT 1").1.refuses("must read the table `recordings`");
    run("SELECT $gain FROM recordings").1.refuses("$gain is not declared");
    run("DROP TABLE recordings").1.refuses("a recipe is one query");
}

#[test]
fn grouping_windows_and_joins_by_recording_run_in_parts() {
    for recipe in [
        "SELECT shard, key AS src_key, count(*) AS n FROM recordings GROUP BY shard, key",
        "SELECT shard, key AS src_key, row_number() OVER (PARTITION BY shard, key ORDER BY txt) AS n FROM recordings",
        "SELECT shard, key AS src_key, 1 AS n FROM recordings AS a JOIN recordings AS b USING (shard, key)",
        "SELECT shard, key AS src_key, 1 AS n FROM recordings JOIN read_audio($input) AS again USING (shard, key)",
        "SELECT DISTINCT shard, key AS src_key, 1 AS n FROM recordings WHERE key IN (SELECT * FROM (VALUES ('a'), ('b'), ('c')))",
    ] {
        let (scratch, ran) = run(recipe);
        assert!(!ran.exits(0).stderr.contains("one part"), "{recipe}");
        assert_eq!(
            scratch.rows("SELECT src_key, n FROM read_dataset('~/out') ORDER BY 1"),
            ["a|1", "b|1", "c|1"],
            "{recipe}"
        );
    }
}

#[test]
fn a_recipe_that_combines_recordings_runs_whole_and_again_when_the_input_grows() {
    for (recipe, before, after) in [
        ("SELECT sum(duration(audio)) AS n FROM recordings", "6.0", "16.0"),
        ("SELECT duration(audio) AS n FROM recordings ORDER BY 1 DESC LIMIT 1", "3.0", "10.0"),
        (
            "SELECT shard, key AS src_key, duration(audio) AS n FROM recordings WHERE key = (SELECT max(key) FROM recordings)",
            "3.0",
            "10.0",
        ),
    ] {
        let (scratch, ran) = run(recipe);
        ran.exits(0).says("runs as one part");
        assert_eq!(scratch.rows("SELECT n FROM read_dataset('~/out')"), [before]);
        scratch.earrow("run r.sql in -o out").exits(0).says("nothing new to do");
        scratch
            .write("in/y.tar", tar(&[("d.wav", &tone(10.0))]))
            .earrow("run r.sql in -o out")
            .exits(0);
        assert_eq!(scratch.rows("SELECT n FROM read_dataset('~/out')"), [after]);
        assert_eq!((scratch.plain_count("out/data"), scratch.plain_count("out/status")), (1, 4));
    }
}
