"""Makes docs/report.png, the README's picture of the report on the sample.

pip install playwright
python examples/make_picture.py      # with earrow and chromium on PATH
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    sample = str(ROOT / "examples/sample-flac-000.tar")
    flags = ["--max-seconds", "5", "--timestamps", "words"]
    subprocess.run(["earrow", "transcribe", sample, "-o", "out", *flags], cwd=scratch, check=True)
    subprocess.run(["earrow", "report", "out"], cwd=scratch, check=True)
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
    )
    page = browser.new_context(offline=True, viewport={"width": 1100, "height": 1000}).new_page()
    page.goto(Path(scratch, "report.html").as_uri())
    page.screenshot(path=ROOT / "docs/report.png")
