//! Models over time: their caches, their files, and the memory that they share.

use std::fs;

use earrow::{Resources, Session};

use crate::support::{Ran, SAMPLE, Scratch, assert_contains, tone};

/// Protobuf's field `number`, with a length.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encoding::encode_varint(content.len() as u64, &mut bytes);
    [&bytes, content].concat()
}

/// An ONNX graph that gives `vector` for any waveform, in a file with `padding` more bytes.
fn constant_model(vector: [f32; 2], padding: usize) -> Vec<u8> {
    let floats = |name: &[u8]| {
        let shape = field(2, &field(1, &field(2, name)));
        [field(1, name), field(2, &field(1, &[&[8, 1], &shape[..]].concat()))].concat()
    };
    let weights =
        [&[8, 2, 16, 1], &field(8, b"w")[..], &field(9, &vector.map(f32::to_le_bytes).concat())]
            .concat();
    let node = [field(1, b"w"), field(2, b"y"), field(4, b"Identity")].concat();
    let graph = [
        field(1, &node),
        field(2, b"g"),
        field(5, &weights),
        field(11, &floats(b"x")),
        field(12, &floats(b"y")),
    ];
    [&[8, 8], &field(6, &vec![b' '; padding])[..], &field(7, &graph.concat()), &field(8, &[16, 13])]
        .concat()
}

#[tokio::test]
async fn a_session_uses_a_model_as_it_is_now_and_lets_go_of_those_before() {
    let (scratch, mut resources) = (Scratch::new(), Resources::default());
    resources.memory = Some(64 << 20);
    let session = Session::new(resources).unwrap();
    scratch.write("a.wav", tone(0.1));
    let [audio, model] = ["a.wav", "m.onnx"].map(|name| scratch.path(name).display().to_string());
    let query = format!("SELECT 1 WHERE speaker_embedding('{audio}', {{model: '{model}'}})[1] = 1");
    // Models have 40 MiB, so two of these do not fit.
    for (vector, rows) in [([1.0, 0.0], 1), ([0.0, 1.0], 0), ([1.0, 0.0], 1)] {
        scratch.write("m.onnx", constant_model(vector, 21 << 20));
        assert_eq!(session.sql(&query).await.unwrap().count().await.unwrap(), rows);
    }
}

#[cfg(unix)]
#[test]
fn cached_weights_that_are_damaged_are_built_again() {
    let scratch = Scratch::new();
    let shown = scratch.earrow("setup --model tiny").exits(0).stdout;
    let place = |name: &str| {
        shown.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
    };
    fs::create_dir(scratch.path("home")).unwrap();
    for shared in ["runtime", "models"] {
        std::os::unix::fs::symlink(
            format!("{}/{shared}", place("earrow cache")),
            scratch.path("home").join(shared),
        )
        .unwrap();
    }
    let graphs = format!("home/graphs/{}", place("graphs").rsplit('/').next().unwrap());
    for file in fs::read_dir(place("graphs")).unwrap().map(Result::unwrap) {
        scratch.write(
            &format!("{graphs}/{}", file.file_name().display()),
            fs::read(file.path()).unwrap(),
        );
    }
    scratch.edit(&format!("{graphs}/encoder.weights"), |weights| weights[1 << 20..4 << 20].fill(0));
    let query = format!(
        "SELECT transcribe(audio, {{model: 'tiny'}})['text'] FROM read_audio('{SAMPLE}') WHERE key = 'station'"
    );
    let ran =
        Ran::from(scratch.command(&["sql", &query]).env("EARROW_HOME", "home").output().unwrap());
    assert_contains(
        &ran.exits(0).says("is damaged; making it again").stdout,
        "from the second platform",
    );
}

#[test]
fn a_language_may_be_given_by_its_name() {
    let query = format!(
        "SELECT transcribe(audio, {{model: 'tiny', language: 'English'}})['language'] FROM read_audio('{SAMPLE}') WHERE key = 'station'"
    );
    assert_eq!(Scratch::new().rows(&query), ["en"]);
}

/// Runs [`a_language_may_be_given_by_its_name`], which is a program that embeds earrow, on its own.
#[cfg(target_os = "linux")]
#[test]
fn a_program_that_embeds_earrow_starts_no_telemetry() {
    let (scratch, cache) = (Scratch::new(), dirs::cache_dir().unwrap());
    let or_usual = |name, folder| std::env::var_os(name).map_or(cache.join(folder), Into::into);
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "models::a_language_may_be_given_by_its_name"])
        .env_remove("ORT_DISABLE_TELEMETRY");
    command
        .env("EARROW_HOME", or_usual("EARROW_HOME", "earrow"))
        .env("HF_HOME", or_usual("HF_HOME", "huggingface"));
    command.env("HOME", scratch.path("")).env("XDG_CACHE_HOME", scratch.path("cache"));
    assert_contains(&Ran::from(command.output().unwrap()).exits(0).stdout, "1 passed");
    assert_eq!(scratch.files(""), [""; 0]);
}
