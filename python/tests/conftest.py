"""The installed wheel, as a user has it. `python/tests/run` makes the environment."""

import shutil
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import earrow

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SAMPLE = EXAMPLES / "sample-flac-000.tar"


def sample(name):
    with tarfile.open(SAMPLE) as tar:
        return tar.extractfile(name).read()


@pytest.fixture
def session():
    return earrow.Session(threads=2)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    """A page with no network, which notes in `fetched` whatever it asks for beside its own data."""
    page = browser.new_context(offline=True).new_page()
    page.fetched = []
    page.on("request", lambda ask: ask.url.startswith("data:") or page.fetched.append(ask.url))
    yield page
    page.context.close()
