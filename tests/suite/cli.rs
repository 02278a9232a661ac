//! The command line around the work: formats, exit statuses, and first use without a network.

use std::io::{Read, Write};
use std::process::Stdio;

use crate::support::{Ran, SAMPLE, Scratch, assert_contains, tone};

fn sql(format: &str, query: &str) -> String {
    Ran::from(Scratch::new().command(&["sql", "--format", format, query]).output().unwrap())
        .exits(0)
        .stdout
}

#[test]
fn results_come_in_four_formats() {
    let query =
        "SET earrow.language = 'de'; SELECT 'a,\"b' AS text, [1, 2] AS list, NULL::INT AS nothing";
    assert_eq!(sql("csv", query), "text,list,nothing\n\"a,\"\"b\",\"[1,2]\",\n");
    assert_eq!(sql("jsonl", query), "{\"text\":\"a,\\\"b\",\"list\":[1,2],\"nothing\":null}\n");
    assert_contains(&sql("table", query), "| a,\"b | [1, 2] |         |");

    let stream = Scratch::new()
        .command(&["sql", "--format", "arrow", "SELECT * FROM range(20000)"])
        .output()
        .unwrap()
        .stdout;
    let batches = arrow::ipc::reader::StreamReader::try_new(&stream[..], None).unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 20_000);
}

#[test]
fn an_empty_result_keeps_its_header_and_audio_is_readable_in_a_table() {
    assert_eq!(sql("csv", "SELECT 1 AS n WHERE false"), "n\n");
    assert_contains(&sql("table", "SELECT 1 AS n WHERE false"), "| n |");
    let clip =
        format!("SELECT slice(audio, 1, 2.5) FROM read_audio('{SAMPLE}') WHERE key = 'kitchen'");
    assert_contains(&sql("table", &clip), "| sample-flac-000.tar: kitchen.flac [1.00–2.50]");
}

#[test]
fn statements_come_from_a_file_or_standard_input() {
    let scratch = Scratch::new();
    scratch.write("q.sql", "\u{FEFF}-- a comment\r\nSELECT 6 * 7 AS n;\r\n");
    assert_eq!(scratch.earrow("sql -f q.sql --format csv").exits(0).stdout, "n\n42\n");
    let mut child = scratch
        .command(&["sql", "--format", "csv"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"SELECT 1 AS n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"n\n1\n");
}

#[test]
fn a_closed_pipe_ends_a_query_quietly() {
    let scratch = Scratch::new();
    let mut command =
        scratch.command(&["sql", "--format", "csv", "SELECT * FROM range(10000000000)"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(0).stderr, "");
}

#[test]
fn wrong_usage_and_wrong_sql_have_their_own_statuses() {
    let scratch = Scratch::new();
    scratch.earrow("transcribe x.wav").exits(2).says("--output");
    scratch.earrow("transcribe x.wav -o out --memory lots").exits(2).says("such as 4G");
    scratch.earrow("transcribe x.wav -o out --max-speakers 2").exits(2).says("needs --diarize");
    scratch.earrow("transcribe x.wav -o out --diarize --vad none").exits(2).says("run speakers");
    scratch.earrow("sql SELEKT").refuses("SELEKT");
    assert_contains(&scratch.earrow("run --list").exits(0).stdout, "-p max_seconds=28.0");
}

#[test]
fn first_use_says_what_is_missing_when_it_cannot_fetch() {
    let scratch = Scratch::new();
    scratch.write("x.wav", tone(1.0));
    let run = |arguments: &[&str], variables: &[(&str, &str)]| {
        let mut command = scratch.command(arguments);
        command
            .env("EARROW_HOME", "home")
            .env("HF_HOME", "hf")
            .env_remove("HF_HUB_CACHE")
            .env_remove("ORT_DYLIB_PATH");
        Ran::from(command.envs(variables.iter().copied()).output().unwrap())
    };
    let (vad, job) = (["sql", "SELECT vad('x.wav')"], ["transcribe", "x.wav", "-o", "out"]);
    // Nothing listens on the discard port.
    let nowhere = "http://127.0.0.1:9";
    let no_index = [
        ("PIP_INDEX_URL", nowhere),
        ("PIP_EXTRA_INDEX_URL", nowhere),
        ("PIP_FIND_LINKS", "."),
        ("PIP_CONFIG_FILE", "/dev/null"),
    ];
    run(&vad, &no_index)
        .says("cannot fetch onnxruntime 1.32.0 (.: onnxruntime-1.32.0")
        .refuses("http://127.0.0.1:9/onnxruntime/: Connection refused");
    run(&job, &[("HF_HUB_OFFLINE", "1")])
        .refuses("is not in the Hugging Face cache, and HF_HUB_OFFLINE is set");
    run(&job, &[("HF_ENDPOINT", nowhere), ("HF_HUB_OFFLINE", "0")])
        .refuses("cannot fetch config.json of openai/whisper-base");
    assert!(!scratch.path("out").exists());
    let without_models = run(
        &["sql", "--format", "csv", "SELECT duration('x.wav') AS s"],
        &[("PATH", ""), ("HF_HUB_OFFLINE", "1")],
    );
    assert_eq!(without_models.exits(0).stdout, "s\n1.0\n");
}

/// ONNX Runtime's telemetry, once started, keeps an id and its events in the cache folder.
#[cfg(target_os = "linux")]
#[test]
fn onnx_runtime_starts_no_telemetry() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("cache")).unwrap();
    let usual = || dirs::cache_dir().unwrap().join("earrow").into();
    let home = std::env::var_os("EARROW_HOME").unwrap_or_else(usual);
    let query = format!("SELECT vad(audio) FROM read_audio('{SAMPLE}')");
    let mut command = scratch.command(&["sql", "--device", "cpu", &query]);
    command.env("EARROW_HOME", home).env("XDG_CACHE_HOME", scratch.path("cache"));
    assert!(command.env_remove("ORT_DISABLE_TELEMETRY").output().unwrap().status.success());
    assert!(!scratch.path("cache/Microsoft").exists());
}

#[test]
fn completions_and_man_pages_have_the_commands_and_their_flags() {
    let scratch = Scratch::new();
    scratch
        .write("earrow.bash", scratch.command(&["completions", "bash"]).output().unwrap().stdout);
    let complete = "source earrow.bash; COMP_WORDS=(earrow export --format lj); COMP_CWORD=3
        _earrow earrow lj --format; echo ${COMPREPLY[@]}";
    let bash = std::process::Command::new("bash")
        .args(["-c", complete])
        .current_dir(scratch.path(""))
        .output();
    assert_eq!(bash.unwrap().stdout, b"ljspeech\n");

    scratch.earrow("man man1").exits(0);
    let page = |name| std::fs::read_to_string(scratch.path(&format!("man1/{name}.1"))).unwrap();
    assert!(page("earrow").contains(r"earrow\-transcribe(1)"));
    assert!(page("earrow-export").contains(r"\-\-sample\-rate"));
}
