"""The report and the notebook's table, in a browser."""

import pytest

import earrow
from conftest import SAMPLE, sample

SCRIPT = (
    "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"> $a$ &amp;"
)
KEY = "<b onmouseover=alert(1)>'\"&"
PLAY = """async audio => {
    audio.muted = true;
    await audio.play();
    while (audio.currentTime < 0.2) await new Promise(done => setTimeout(done, 20));
    const bytes = Uint8Array.from(atob(audio.src.split(',')[1]), letter => letter.charCodeAt(0));
    const sound = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(bytes.buffer);
    return [sound.duration, sound.getChannelData(0).reduce((peak, x) => Math.max(peak, x))];
}"""


def assert_only_text(page):
    assert SCRIPT in page.inner_text("body") and KEY in page.inner_text("body")
    assert page.locator("article script, td script, img, b").count() == 0 and page.title() != "ran"


@pytest.fixture
def hostile(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    (corpus / f"{KEY}.flac").write_bytes(sample("station.flac"))
    (corpus / f"{KEY}.txt").write_text(SCRIPT)
    (corpus / f"{KEY}2.flac").write_text(SCRIPT)
    return corpus


def test_the_report_opens_offline_with_its_charts_and_plays_a_clip(page, tmp_path):
    (tmp_path / "bad").mkdir()
    for name in "ab":
        (tmp_path / f"bad/{name}.mp3").write_text("<!DOCTYPE html><html>Not found</html>")
    job = tmp_path / "job"
    summary = earrow.transcribe(
        [SAMPLE, tmp_path / "bad"], job, model="tiny", max_seconds=6, allow_failed=True
    )
    report = earrow.report(job, tmp_path / "report.html")
    page.goto(report.as_uri())

    charts = page.locator("figure.chart")
    assert charts.locator("strong").all_inner_texts() == ["Duration", "Confidence", "Speaking rate"]
    for chart in charts.all():
        counts = [int(bar.split()[-1]) for bar in chart.locator("rect title").all_text_contents()]
        assert sum(counts) == summary.rows and chart.locator("rect").first.is_visible()
    assert "5 recordings" in page.inner_text(".totals")
    assert page.inner_text("#languages th") == "en"
    assert page.locator(".causes").first.locator(".number").all_inner_texts() == ["2"]

    worst = (
        earrow.sql(
            "SELECT text, tend - tstart AS seconds FROM read_dataset($job) ORDER BY avg_logprob",
            job=job,
        )
        .to_arrow()
        .to_pylist()[0]
    )
    assert page.locator("article p").first.inner_text() == worst["text"]
    seconds, peak = page.locator("article audio").first.evaluate(PLAY)
    assert seconds == pytest.approx(worst["seconds"], abs=0.001) and peak > 0.1
    assert page.fetched == [report.as_uri()]


def test_the_report_shows_markup_as_text_and_is_small_for_any_corpus(page, hostile, tmp_path):
    (hostile / "long.flac").write_bytes(sample("lighthouse.flac"))
    (tmp_path / "r.sql").write_text("""
        SELECT shard, key AS src_key, key || n AS key, audio, key || n AS language, -1.0 / (n + 1) AS avg_logprob,
               CASE WHEN n < 9 THEN coalesce(text, '') || repeat('long ', 100000) ELSE text END AS text
        FROM (SELECT shard, key, audio, text, unnest(range(0, 5000)) AS n FROM recordings)
    """)
    earrow.run(tmp_path / "r.sql", hostile, tmp_path / "job")
    report = earrow.report(tmp_path / "job", tmp_path / "report.html")
    page.goto(report.as_uri())
    assert_only_text(page)
    assert page.locator(".player, .unplayable").count() == 24
    assert report.stat().st_size < 7e6


def test_a_notebooks_table_has_players_and_shows_markup_as_text(session, page, hostile):
    query = (
        'SELECT key, audio, text AS "<b>", encode_audio(audio) AS file, [text] FROM read_audio($c)'
    )
    session.sql("SET earrow.on_error = 'warn'")
    page.set_content(session.sql(query, c=hostile)._repr_html_())
    assert_only_text(page)
    assert page.locator("audio").count() == page.locator("svg.wave path").count() == 2
    assert page.locator(".unplayable").count() == 1
    assert page.locator("audio").first.evaluate(PLAY)[1] > 0.1


def test_a_player_has_a_lane_for_each_speaker_at_the_times_of_their_turns(session, page):
    query = """SELECT slice(audio, 0, 4) AS audio,
        [{tstart: 1, tend: 2, speaker: $a}, {tstart: 3, tend: 8, speaker: 'b'}] AS turns
        FROM read_audio($c) WHERE key = 'lighthouse'"""
    page.set_content(session.sql(query, c=SAMPLE, a=KEY)._repr_html_())
    assert page.locator(".player .lane").all_inner_texts() == [KEY, "b"]
    assert page.locator("b").count() == 0
    spans = "bars => bars.map(bar => [bar.getBBox().x / 500, bar.getBBox().width / 500])"
    in_player, in_own_cell = [[0.25, 0.25], [0.75, 0.25]], [[0.125, 0.125], [0.375, 0.625]]
    found = page.locator(".lane path").evaluate_all(spans)
    assert found == [pytest.approx(span, abs=0.005) for span in in_player + in_own_cell]


def test_a_notebooks_table_is_bounded():
    many = "SELECT audio, audio AS again, unnest(range(0, 1000)) FROM read_audio($c)"
    table = earrow.sql(many, c=SAMPLE).head(1000)._repr_html_()
    assert table.count("<audio") == 200 and len(table) < 3e6
