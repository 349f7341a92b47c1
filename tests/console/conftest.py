import os

import pytest

import deltabox
from tests.support.console import Console, open_page
from tests.support.facilities import require_program

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    """Chromium, or the stock Firefox if DELTABOX_TEST_BROWSER names its program."""
    from playwright.sync_api import expect, sync_playwright

    name = os.environ.get("DELTABOX_TEST_BROWSER", "chromium")
    program = require_program(name)
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        if "firefox" in name:
            browser = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@pytest.fixture
def console(box):
    with Console(box) as console:
        yield console


@pytest.fixture
def page(browser, console):
    """The console's page. An exception in it, or a breach of its content policy, fails the test."""
    with open_page(browser, console) as page:
        yield page


@pytest.fixture
def project(box, monkeypatch):
    """The box's project through the SDK, standing for the agents."""
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    return deltabox.Project(box.project, actor="agent")
