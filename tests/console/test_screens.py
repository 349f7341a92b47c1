import io
import os
import zipfile

from playwright.sync_api import expect

from tests.support.console import click, confirm
from tests.support.facilities import linux_only

MARKUP = "<img src=x onerror=window.ran=1>"


def run(page, script):
    page.get_by_label("Command", exact=True).fill(script)
    click(page, "Run")
    expect(page.get_by_label("Command", exact=True)).to_have_value("")


def test_the_overview_is_live_and_starts_forks_and_stops(box, project, page):
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    page.keyboard.press("n")
    page.get_by_label("Project directory").fill(str(box.project))
    page.get_by_label("Name").fill("first")
    confirm(page, "Start")
    session = project.connect("first")
    session.files.write("src/shared.txt", "a\nb\n")
    row = page.get_by_role("row", name="first")
    with session.spawn(["sleep", "600"]):
        expect(row).to_contain_text("runningsleep 6001 file+2")

    click(row, "Fork")
    page.get_by_label("Name").fill("twin")
    confirm(page, "Fork")
    expect(page.locator(".overlaps li")).to_have_text(["src/shared.txtfirsttwin"])
    click(page.get_by_role("row", name="twin"), "Stop")
    confirm(page, "Stop and lose the work")
    expect(page.locator(".overlaps")).to_have_count(0)
    assert [each.name for each in project.sessions()] == ["first"]

    page.keyboard.press("t")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.evaluate("localStorage.removeItem('token')")
    expect(page.get_by_text("This page has no valid token")).to_be_visible()


def test_files_are_browsed_edited_and_uploaded(box, project, console, page):
    box.write({"docs/notes.txt": "one\r\n"})
    files = project.create("a").files
    page.goto(console.url("files", "a"))
    page.get_by_role("option", name="docs").click()
    page.get_by_role("option", name="notes.txt").click()
    click(page, "Edit")
    page.get_by_label("File content").fill("one\ntwo\n")
    click(page, "Save")
    expect(page.locator(".source")).to_have_count(2)
    assert files.read("docs/notes.txt") == b"one\r\ntwo\r\n"

    click(page, "Edit")
    page.get_by_label("File content").fill("mine\n")
    files.write("docs/notes.txt", "the agent's\n")
    page.get_by_role("link", name="Overview").click()
    page.go_back()
    click(page, "Save")
    expect(page.get_by_role("dialog").locator(".source")).to_have_text(["the agent's", "mine"])
    click(page.get_by_role("dialog"), "Cancel")
    expect(page.get_by_label("File content")).to_have_value("mine\n")
    assert files.read("docs/notes.txt") == b"the agent's\n"

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packing:
        packing.writestr("deep/inner", "packed")
    sent = {"données.bin": b"\0\xff", "more.zip": archive.getvalue()}
    chosen = [{"name": name, "mimeType": "a/b", "buffer": data} for name, data in sent.items()]
    page.locator("[type=file]").set_input_files(chosen)
    page.get_by_label("Unpack archives").check()
    confirm(page, "Upload")
    assert files.read("docs/données.bin") == b"\0\xff"
    assert files.read("docs/deep/inner") == b"packed"


def test_a_command_streams_outlives_a_reload_and_is_cancelled(project, console, page):
    session = project.create("a")
    page.goto(console.url("commands", "a"))
    run(page, "seq 200000; exit 3")
    expect(page.locator(".run .badge")).to_contain_text("exit 3")
    kept = page.locator(".output").text_content()
    assert kept.endswith("\n200000\n") and len(kept) < 300_000

    run(page, "echo early; sleep 600")
    newest = page.locator(".run").first
    expect(newest.locator(".output")).to_have_text("early")
    page.reload()
    expect(newest.locator(".output")).to_have_text("early")
    click(page, "Cancel")
    expect(newest).to_contain_text("cancelled")

    with session.spawn("sleep 600") as agent:
        click(page, "End…")
        confirm(page, "End")
        assert agent.wait().cancelled


def test_the_timeline_is_live_survives_a_lost_connection_and_restores(project, console, page):
    session = project.create("a")
    page.goto(console.url("history", "a"))
    expect(page.get_by_text("Nothing has happened yet")).to_be_visible()
    click(page, "Take a checkpoint")
    page.get_by_label("Label").fill("clean")
    confirm(page, "Take")
    session.exec("touch made; echo said")
    page.get_by_role("option", name="touch made").click()
    expect(page.locator(".output")).to_have_text("said")
    expect(page.locator(".pane li")).to_have_text(["made"])

    # The server answers, and the answer is lost on its way. In Firefox the request is lost instead,
    # as Playwright cannot send it on there.
    is_sent = page.context.browser.browser_type.name == "chromium"
    page.route("**/api/events", lambda route: (is_sent and route.fetch(), route.abort()))
    session.files.write("one", "")
    session.files.write("two", "")
    for _ in range(2):  # the page asks again only once the first has failed
        page.wait_for_event("request", lambda request: request.url.endswith("/events"))
    page.unroute_all(behavior="wait")
    page.context.set_offline(True)
    expect(page.get_by_text("The console does not answer")).to_be_visible()
    session.files.write("three", "")
    page.context.set_offline(False)
    steps = ["Write three", "Write two", "Write one", "touch made; echo said", "Checkpoint clean"]
    expect(page.locator(".what")).to_have_text(steps)
    expect(page.get_by_text("The console does not answer")).to_be_hidden()

    page.get_by_role("option", name="Checkpoint clean console").click()
    click(page, "Restore")
    confirm(page, "Restore")
    assert not session.diff()
    expect(page.locator(".what").first).to_contain_text("Restore")


@linux_only  # macOS refuses a name that is not UTF-8
def test_markup_and_controls_in_names_content_and_output_stay_text(project, console, page):
    session = project.create("a")
    odd = os.fsdecode(b"b\xff\n") + "\u202e"
    svg = '<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran=1"/>'
    for name, text in {MARKUP: MARKUP, "a.svg": svg, odd: "odd\u202e"}.items():
        session.files.write(name, text + "\n")

    def shown_as_text(selector, text):
        expect(page.locator(selector).first).to_contain_text(text)
        assert page.locator("#screen :is(img, iframe, [onload], [onerror])").count() == 0
        assert page.evaluate("window.ran") is None

    for tab in "files", "changes":
        page.goto(console.url(tab, "a", item=MARKUP))
        shown_as_text(".row", MARKUP)
        shown_as_text(".source", MARKUP)
        page.keyboard.press("j")
        shown_as_text(".source", svg)
        page.keyboard.press("j")
        page.reload()
        shown_as_text(".path", "b\\xff\\n\\u202e")
        shown_as_text(".source", "odd\\u202e")
    page.keyboard.type("xc")
    page.get_by_label("Message").fill(MARKUP)
    confirm(page, "Commit")
    assert [change.path for change in project.log()[0].changes] == [odd]

    page.keyboard.press("3")
    run(page, rf"printf '\033[31m{MARKUP}\007'")
    shown_as_text(".output", MARKUP + "\\x07")
    page.get_by_role("link", name="History", exact=True).click()
    shown_as_text(".what", MARKUP)
    shown_as_text(".padded .output", MARKUP)
    page.keyboard.press("5")
    shown_as_text(".log .what", MARKUP)
