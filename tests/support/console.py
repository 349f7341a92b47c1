"""A running `deltabox console`, as an HTTP client and a browser see it."""

import http.client
import json
import re
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlencode


class Console:
    def __init__(self, box, *flags, **options):
        self.box = box
        self.process = box.spawn("console", *flags, **options)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.launch_file = Path(line.strip())
        self.link = re.search('href="(.*?)"', self.launch_file.read_text())[1]
        self.address, self.token = self.link.split("#token=")
        self.port = int(re.search(r":(\d+)/", self.link)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            printed = self.end()
            assert "Traceback" not in printed, printed

    def end(self):
        """Stop it, and return all else that it printed."""
        self.process.terminate()
        return "".join(self.process.communicate(timeout=60))

    def request(self, path, body=b"{}", method="POST", **headers):
        """Send the token, unless `authorization` says otherwise. A header of None is left out."""
        headers = {"authorization": f"Bearer {self.token}", **headers}
        headers = {name.replace("_", "-"): v for name, v in headers.items() if v is not None}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as client:
            client.request(method, path, body, headers)
            response = client.getresponse()
            response.body = response.read()
            return response

    def call(self, call, /, status=200, **arguments):
        arguments.setdefault("project", str(self.box.project))
        response = self.request(f"/api/{call}", json.dumps(arguments))
        assert response.status == status, response.body
        return json.loads(response.body)

    def url(self, tab, session=None, **more):
        fields = {"project": self.box.project, **({"session": session} if session else {}), **more}
        return f"{self.address}#/{tab}?{urlencode(fields)}"


@contextmanager
def open_page(browser, console, **options):
    problems = []

    def note_breach(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            problems.append(message.text)

    with closing(browser.new_context(**options)) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", note_breach)
        page.goto(console.launch_file.as_uri(), wait_until="commit")
        page.get_by_role("heading", name="Overview").wait_for()
        yield page
    assert problems == []


def click(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def dialog(page):
    return page.get_by_role("dialog")


def confirm(page, verb):
    """Press a dialog's button, and wait until its action is done."""
    click(dialog(page), verb)
    page.wait_for_selector("body:not(:has(dialog)), dialog .problem strong")
    assert dialog(page).all_inner_texts() == []


def refused(page, verb, why):
    """Press a dialog's button, and wait until it says why nothing was done."""
    click(dialog(page), verb)
    dialog(page).get_by_role("alert").filter(has_text=why).wait_for()
