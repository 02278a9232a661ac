//! The codecs that are not built in: the user's `ffmpeg` converts those to WAV, and writes MP3.

use std::io::ErrorKind::NotFound;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use crate::audio::Timeline;
use crate::error::{About, Error, ErrorKind, Result};
use crate::storage::extent::Extent;

/// The containers that ffmpeg may open, which hold their own sound. Left out are playlists and
/// scripts, with which a file in a corpus could make ffmpeg read other files.
const FORMATS: &str = "aac,ac3,aiff,amr,amrnb,amrwb,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,g722,gsm,loas,matroska,mov,\
    mp3,mpc,mpc8,mpeg,mpegts,mlp,mxf,nistsphere,nut,ogg,oma,rm,shn,tak,truehd,tta,voc,w64,wav,wtv,wv,xwma";

/// What ffmpeg logs when it fails through no fault of the file. Its exit status does not tell these
/// from a bad file, so [`convert`] reads the log and gives an error of the right kind.
const TRANSIENT_FAULTS: [&str; 4] =
    ["received signal", "No space left", "quota exceeded", "Error writing"];

/// Converts `bytes` to a float WAV file, and also gives ffmpeg's name for their codec. `what`
/// describes them in messages.
pub fn convert(mut bytes: Extent, timeline: Timeline, what: &str) -> Result<(Extent, String)> {
    let scratch = || "a temporary file for ffmpeg";
    // Some containers must be read out of order, so a pipe will not do. A file with no name
    // cannot be left behind.
    let mut input = tempfile::tempfile().about(scratch())?;
    std::io::copy(&mut bytes, &mut input).and_then(|_| input.rewind()).about(scratch())?;
    let wave = tempfile::tempfile().about(scratch())?;

    let finished = Command::new("ffmpeg")
        .args([
            "-hide_banner",
            "-nostats",
            "-nostdin",
            "-protocol_whitelist",
            "file,pipe",
            "-format_whitelist",
            FORMATS,
            "-i",
            "file:/dev/stdin",
        ])
        .args(match timeline {
            // Without a map, ffmpeg takes the default track. A start under 0.1 s late is a codec's delay.
            Timeline::Played => {
                &["-vn", "-sn", "-dn", "-af", "aresample=async=1:first_pts=0:min_comp=0.1"][..]
            }
            Timeline::Packets => &["-map", "0:a:0"],
        })
        .args(["-map_metadata", "-1", "-c:a", "pcm_f32le", "-f", "wav", "pipe:1"])
        .stdin(input)
        .stdout(wave.try_clone()?)
        .stderr(Stdio::piped())
        .output();
    let finished = finished.map_err(|error| match error.kind() {
        NotFound => Error::data(format!(
            "it is {what}, and needs ffmpeg; install that and rerun with --retry-failed"
        )),
        _ => Error::from(error).about("ffmpeg"),
    })?;

    let log = String::from_utf8_lossy(&finished.stderr);
    let complaint =
        log.lines().last().and_then(|line| line.rsplit(": ").next()).unwrap_or_default();
    // The indented lines describe the file, and have its tags.
    let mut messages = log.lines().filter(|line| !line.starts_with(' '));
    let is_transient =
        messages.any(|line| TRANSIENT_FAULTS.iter().any(|fault| line.contains(fault)));
    if finished.status.code().is_none() || is_transient {
        return Err(Error::new(
            ErrorKind::Io,
            format!("ffmpeg was stopped ({}): {complaint}", finished.status),
        ));
    }
    if !finished.status.success() {
        return Err(Error::data(format!(
            "it is {what}, and ffmpeg cannot read it either ({complaint})"
        )));
    }
    let codec = log
        .split_once("Audio: ")
        .and_then(|(_, rest)| rest.split([' ', ',']).next())
        .unwrap_or("unknown");
    Ok((Extent::of_open_file(wave, "ffmpeg's output".as_ref())?, codec.into()))
}

/// The WAV file `wave` as an MP3. The encoders of MP3 are all under the LGPL, so none is linked in.
pub fn to_mp3(wave: &[u8]) -> Result<Vec<u8>> {
    let scratch = || "a temporary file for ffmpeg";
    let mut input = tempfile::tempfile().about(scratch())?;
    input.write_all(wave).and_then(|()| input.rewind()).about(scratch())?;
    // ffmpeg goes back to write the header that gives the exact length, which it cannot do in a pipe.
    let output = tempfile::NamedTempFile::new().about(scratch())?;
    let flags = "-v error -y -f wav -i pipe:0 -c:a libmp3lame -q:a 2 -bitexact -f mp3";
    let finished =
        Command::new("ffmpeg").args(flags.split(' ')).arg(output.path()).stdin(input).output();
    let finished = finished.map_err(|error| match error.kind() {
        NotFound => Error::invalid("writing MP3 needs ffmpeg; install that, or choose Opus"),
        _ => Error::from(error).about("ffmpeg"),
    })?;
    match finished.status.success() {
        true => std::fs::read(output.path()).about(scratch()),
        false => Err(Error::new(
            ErrorKind::Io,
            format!(
                "ffmpeg cannot write MP3: {}",
                String::from_utf8_lossy(&finished.stderr).trim()
            ),
        )),
    }
}
