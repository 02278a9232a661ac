//! A model call is made once per row, and a recording is decoded once, however a query is written.

use crate::support::{SAMPLE, Scratch, sample};

/// Five recordings with speech, `a` to `e`, as the view `r`.
fn corpus() -> Scratch {
    let scratch = Scratch::new();
    for key in ["a", "b", "c", "d", "e"] {
        scratch.write(&format!("in/{key}.flac"), sample("station.flac"));
    }
    scratch
}

/// The number of rows of `query`, and the model calls that it took.
#[track_caller]
fn cost(query: &str) -> (usize, u64) {
    let sql = format!(
        "SET earrow.model = 'tiny';\nCREATE VIEW r AS SELECT * FROM read_audio('~/in');\n{query}"
    );
    let (rows, usage) = corpus().try_query(&sql).unwrap();
    (rows.len(), usage.model_calls)
}

#[test]
fn reading_three_fields_and_filtering_on_one_is_one_call() {
    let aliased = "SELECT t.text, t.language, t.avg_logprob FROM (SELECT transcribe(audio) AS t FROM r) WHERE t.language = 'en'";
    assert_eq!(cost(aliased), (5, 5));
    let repeated = "SELECT transcribe(audio)['text'], transcribe(audio)['truncated'] FROM r
        WHERE transcribe(audio)['language'] = 'en' ORDER BY transcribe(audio)['avg_logprob']";
    assert_eq!(cost(repeated), (5, 5));
}

#[test]
fn a_result_is_reused_through_subqueries_and_renaming() {
    let query = "SELECT vad(sound) FROM (SELECT audio AS sound FROM r WHERE cardinality(vad(audio)) > 0) AS kept";
    assert_eq!(cost(query), (5, 5));
}

#[test]
fn nested_calls_are_each_made_once() {
    let query = "SELECT vad(slice(audio, vad(audio)[1]['tstart'], vad(audio)[1]['tend']))[1], vad(audio) FROM r";
    assert_eq!(cost(query), (5, 10));
}

#[test]
fn a_call_in_a_branch_is_made_only_for_the_rows_that_take_it() {
    assert_eq!(
        cost(
            "SELECT CASE WHEN key < 'c' THEN vad(audio)[1]['tend'] - vad(audio)[1]['tstart'] END FROM r"
        ),
        (5, 2)
    );
    assert_eq!(
        cost(
            "SELECT CASE key WHEN 'a' THEN vad(audio) WHEN 'b' THEN NULL ELSE vad(audio) END FROM r"
        ),
        (5, 4)
    );
    assert_eq!(
        cost("SELECT CASE WHEN cardinality(vad(audio)) > 0 THEN vad(audio)[1] END FROM r"),
        (5, 5)
    );
    assert_eq!(cost("SELECT coalesce(nullif(key, 'a'), transcribe(audio)['text']) FROM r"), (5, 1));
    let rows = corpus().rows("SELECT key, CASE WHEN key = 'b' THEN cardinality(vad(audio)) END FROM read_audio('~/in') LIMIT 2");
    assert_eq!(rows, ["a|", "b|1"]);
}

#[test]
fn a_join_does_not_multiply_calls() {
    let numbers = "(VALUES (1), (1), (2)) AS v(n)";
    assert_eq!(
        cost(&format!(
            "SELECT key, vad(audio) FROM r JOIN {numbers} ON cardinality(vad(audio)) = n"
        )),
        (10, 5)
    );
    assert_eq!(
        cost(&format!("SELECT key FROM r LEFT JOIN {numbers} ON cardinality(vad(audio)) < n")),
        (5, 5)
    );
    assert_eq!(
        cost(&format!("SELECT key FROM r, {numbers} WHERE cardinality(vad(audio)) = n")),
        (10, 5)
    );
    assert_eq!(
        cost(&format!(
            "SELECT key FROM r JOIN {numbers} ON cardinality(vad(slice(audio, 0, n + 2))) = 1"
        )),
        (15, 10)
    );
    assert_eq!(
        cost("SELECT vad(r.audio) FROM r JOIN (VALUES ('a'), ('c')) AS v(key) USING (key)"),
        (2, 2)
    );
}

#[test]
fn aggregates_and_windows_share_one_call() {
    let grouped = "SELECT cardinality(vad(audio)), min(vad(audio)[1]['tstart']), max(vad(audio)[1]['tend']) FROM r
        WHERE vad(audio) IS NOT NULL GROUP BY cardinality(vad(audio)) HAVING sum(vad(audio)[1]['tend']) > 0";
    assert_eq!(cost(grouped), (1, 5));
    assert_eq!(
        cost("SELECT count(*) FROM r GROUP BY ROLLUP (key, cardinality(vad(audio)))"),
        (11, 5)
    );
    assert_eq!(cost("SELECT max(vad(audio)[1]['tend']) FILTER (WHERE key = 'a') FROM r"), (1, 1));
    assert_eq!(
        cost(
            "SELECT vad(audio), sum(vad(audio)[1]['tend']) OVER (ORDER BY cardinality(vad(audio))) FROM r"
        ),
        (5, 5)
    );
}

#[test]
fn calls_work_in_subqueries_unions_and_values() {
    assert_eq!(
        cost(
            "SELECT key FROM r WHERE key IN (SELECT key FROM r WHERE cardinality(vad(audio)) = 1)"
        ),
        (5, 5)
    );
    assert_eq!(cost("SELECT vad((SELECT audio FROM r WHERE key = 'a'))"), (1, 1));
    assert_eq!(
        cost(
            "SELECT vad(audio) FROM r WHERE key = 'a' UNION ALL SELECT vad(audio) FROM r WHERE key > 'c'"
        ),
        (3, 3)
    );
    assert_eq!(cost("SELECT DISTINCT cardinality(vad(audio)) FROM r"), (1, 5));
    assert_eq!(cost("VALUES (cardinality(vad('~/in/a.flac')))"), (1, 1));
}

#[test]
fn a_limit_and_other_filters_come_before_the_call() {
    assert_eq!(cost("SELECT transcribe(audio) FROM r LIMIT 3"), (3, 3));
    assert_eq!(
        cost("SELECT * FROM (SELECT key, vad(audio) AS v FROM r) WHERE key IN ('a', 'e')"),
        (2, 2)
    );
    assert_eq!(
        cost("SELECT key FROM r WHERE cardinality(vad(audio)) > 0 AND duration(audio) > 60"),
        (0, 0)
    );
}

#[test]
fn a_metadata_query_runs_no_model_and_decodes_nothing() {
    for query in [
        "SELECT count(*), sum(duration(audio)), min(audio_info(audio)['codec']) FROM read_audio('~/in')",
        "SELECT count(*) FROM (SELECT transcribe(slice(audio, 0, vad(audio)[1]['tend']), {model: 'tiny'}) FROM read_audio('~/in'))",
        "SELECT key FROM (SELECT key, vad(audio) AS v FROM read_audio('~/in') WHERE key = 'a' ORDER BY key)",
    ] {
        let (rows, usage) = corpus().try_query(query).unwrap();
        assert_eq!((rows.len(), usage.model_calls, usage.decodes), (1, 0, 0), "{query}");
    }
}

#[test]
fn a_recording_is_decoded_once_however_many_chunks_it_has() {
    let query = format!(
        "SELECT vad(slice(audio, s.tstart, s.tend)) FROM (SELECT audio, unnest(vad(audio)) AS s FROM read_audio('{SAMPLE}'))"
    );
    let (rows, usage) = Scratch::new().try_query(&query).unwrap();
    // The sample has eleven sentences.
    assert!(rows.len() >= 11);
    assert_eq!((usage.decodes, usage.model_calls), (3, 3 + rows.len() as u64));
}
