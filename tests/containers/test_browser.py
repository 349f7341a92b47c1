"""A session's browser, watched and used through noVNC in another real browser."""

import http.client
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support import containers
from tests.support.background import PATIENCE, wait_until
from tests.support.box import Box
from tests.support.console import Console, open_page
from tests.support.facilities import require_program
from tests.support.hosts import lacking
from tests.support.servers import free_port

# The page turns from one colour to another at a click.
PAGE = "<body style='background: #102030' onclick='this.style.background = `#a0b0c0`'><h1>"
PAGE += "<br>" * 99
PIXEL = """([colour]) => {
    const canvas = document.querySelector('#noVNC_container canvas');
    const found = canvas?.width > 999 && canvas.getContext('2d').getImageData(640, 500, 1, 1).data;
    return found && colour.every((value, n) => Math.abs(value - found[n]) < 5);
}"""


@pytest.fixture(params=["plain", "container"])
def box(request):
    for program in ("Xvfb", "x11vnc", "chromium"):
        require_program(program)
    with Box() if request.param == "plain" else containers.rootful(containers.SMALL_IMAGE) as box:
        if box.flags:  # an image with these in it would take minutes to make
            lent = ("/usr", "/lib", "/lib64", "/etc/fonts", "/etc/chromium.d", "/etc/alternatives")
            box.flags += tuple(f"--allow-read={path}" for path in lent)
        box.flags += ("--network", "none")
        yield box


def ask(url, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as answer:
        return answer.status


def test_a_person_sees_and_uses_a_page_that_the_session_serves_and_opens(box):
    box.write({"index.html": PAGE})
    said = box.run("session", "start", "-s", "s", "--browser", str(port := free_port())).stderr
    status = box.json("status", "s")
    url, secret = status["browser_url"], urlsplit(status["browser_url"]).path
    assert url in said and url.startswith(f"http://127.0.0.1:{port}/") and status["state"] == "idle"

    box.run("exec", "s", "--detach", "--", "/usr/bin/python3", "-m", "http.server", "8000")
    box.sh(
        "until curl -s localhost:8000; do sleep 0.1; done\n"
        'curl -sfX PUT "$DELTABOX_BROWSER_CDP/json/new?http://localhost:8000/"',
        "s",
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=require_program("chromium")).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(url)
        wait_for_colour(page, 0x10, 0x20, 0x30)
        page.mouse.click(640, 450)
        wait_for_colour(page, 0xA0, 0xB0, 0xC0)

    assert ask(url, f"{secret}vnc.html") == 200
    assert ask(url, f"{secret}../../etc/passwd") == 404
    for path in ("/", "/vnc.html", f"{secret[:-2]}/vnc.html", "/screen/"):
        assert ask(url, path) == ask(url, path, Upgrade="websocket") == 403
    with open("/proc/net/tcp") as table:
        assert {line.split()[1] for line in table if f":{port:04X} 0" in line[:26]} == {
            f"0100007F:{port:04X}"
        }
    box.stop_helpers()
    assert box.json("status", "s")["browser_url"] is None


def wait_for_colour(page, *colour):
    wait_until(lambda: page.evaluate(PIXEL, [colour]))


@pytest.mark.parametrize(
    ("flag", "cause"), [("--browser", "lacks chromium Xvfb"), ("--docker", "has no dockerd")]
)
def test_an_image_that_lacks_the_programs_is_refused_and_leaves_nothing(flag, cause):
    with containers.rootful(containers.SMALL_IMAGE) as box:
        before = containers.containers()
        said = box.run("session", "start", flag, "--network", "none", status=1).stderr
        assert cause in said and "--image default" in said
        assert containers.containers() == before and not box.json("session list")["sessions"]


def test_without_namespaces_it_says_what_would_work():
    with lacking(namespaces=True, ordinary_user=False) as box:
        assert "--allow-write /tmp" in box.run("session", "start", "--browser", status=1).stderr
        assert not box.json("session list")["sessions"]


def test_the_console_names_the_container_and_links_to_the_browser(box):
    box.run("session", "start", "-s", "s", "--browser", *box.flags)
    with Console(box) as console, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        with open_page(browser, console) as page:
            page.goto(console.url("changes", "s"))
            status = box.json("status", "s")
            link = page.get_by_role("link", name="Watch its browser")
            assert link.get_attribute("href") == status["browser_url"]
            assert ("podman: " in page.locator(".title").inner_text()) == bool(status["image"])
