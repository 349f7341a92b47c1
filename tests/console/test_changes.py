import base64

import pytest
from playwright.sync_api import expect

from tests.support.console import click, confirm

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


def test_review_commit_chosen_files_then_the_rest_and_undo(box, project, console, page):
    box.git_project({"app.py": "import os\nPORT = 80\n", "old": "moved\n", ".gitignore": "deps/\n"})
    session = project.create("a")
    session.files.edit("app.py", "80", "443")
    session.files.write("dot.gif", PIXEL)
    session.exec("mv old renamed; mkdir deps; echo 1 > deps/one; echo 2 > deps/two")
    page.goto(console.url("changes", "a"))

    expect(page.locator(".source.plus")).to_have_text("PORT = 443")
    expect(page.locator(".source.plus mark")).to_have_text("443")
    expect(page.locator(".keyword")).to_have_text("import")
    page.keyboard.press("s")
    expect(page.locator(".split .source").nth(2)).to_have_text("PORT = 80")
    page.keyboard.press("j")
    expect(page.locator("figcaption")).to_contain_text("After · 1 \xd7 1")
    expect(page.get_by_role("option")).to_have_count(4)
    page.get_by_role("option", name="deps/").click()
    expect(page.get_by_role("option")).to_have_count(6)

    page.get_by_label("Choose renamed").check()
    click(page, "Commit 1 file")
    page.get_by_label("Message").fill("Rename it")
    confirm(page, "Commit")
    assert [change.path for change in project.log()[0].changes] == ["old", "renamed"]
    assert "80" in box.read("app.py")
    click(page, "Commit all")
    confirm(page, "Commit")
    expect(page.get_by_text("Nothing is pending")).to_be_visible()
    assert "443" in box.read("app.py") and box.read("deps/two") == "2\n"

    page.keyboard.press("5")
    expect(page.locator(".source.plus")).to_have_text("PORT = 443")
    expect(page.get_by_role("option", name="Rename it")).to_be_visible()
    click(page, "Undo")
    confirm(page, "Undo")
    expect(page.locator(".source.plus")).to_have_text("PORT = 80")
    assert "80" in box.read("app.py")


def test_a_commit_made_with_git_is_shown_and_lands(box, console, page):
    box.git_project({"file": "old\n"})
    box.sh("echo new > file; git commit -qam 'Say new'")
    page.goto(console.url("changes", "default"))
    page.get_by_role("option", name="refs/heads").click()
    expect(page.locator(".pane li")).to_contain_text("Say new")
    click(page, "Commit all")
    confirm(page, "Commit")
    expect(page.get_by_text("Nothing is pending")).to_be_visible()
    assert box.host("git log -1 --format=%s") == "Say new\n"


def test_a_file_that_only_a_git_commit_holds_is_shown(box, console, page):
    box.git_project({"file": "old\n"})
    box.sh("echo secret > token; git add token; git commit -qm Add; rm token")
    page.goto(console.url("changes", "default"))
    page.get_by_role("option", name="token").click()
    expect(page.locator(".pane .source.plus")).to_have_text("secret")


def test_a_commit_lands_only_what_was_shown(box, project, console, page):
    session = project.create("a")
    session.files.write("note", "reviewed\n")
    page.goto(console.url("changes", "a"))
    expect(page.locator(".source")).to_have_text("reviewed")
    session.files.write("note", "slipped in\n")

    click(page, "Commit all")
    click(page.get_by_role("dialog"), "Commit")
    expect(page.get_by_role("dialog")).to_contain_text("has changed since this diff was shown")
    assert not project.log()
    click(page, "Cancel")
    click(page, "Load the latest")
    expect(page.locator(".source")).to_have_text("slipped in")


def test_discarding_chosen_files_or_all_can_be_taken_back(project, console, page):
    session = project.create("a")
    for name in "one", "two", "three":
        session.files.write(name, name)
    page.goto(console.url("changes", "a"))
    expect(page.get_by_role("option")).to_have_count(3)
    page.keyboard.type("xd")
    confirm(page, "Discard")
    assert session.status().changed == ("three", "two")
    click(page, "Discard all")
    confirm(page, "Discard")
    assert not session.diff()
    click(page.locator(".toast").last, "Undo")
    expect(page.get_by_role("option")).to_have_count(2)
    assert session.status().changed == ("three", "two")


@pytest.fixture
def contested(box, project):
    names = ["by-hand", "keep", "take"]
    box.write(dict.fromkeys(names, "base\n"))
    ours, theirs = project.create("ours"), project.create("theirs")
    for session in ours, theirs:
        for name in names:
            session.files.write(name, f"{session.name}\n")
    theirs.commit()
    return ours


@pytest.mark.parametrize("synced", [False, True])
def test_a_conflict_shows_three_sides_and_is_settled(box, contested, console, page, synced):
    page.goto(console.url("changes", "ours"))
    if synced:
        click(page, "Sync")
    else:
        click(page, "Commit all")
        confirm(page, "Commit")
    expect(page.locator(".side .marked")).to_have_text(["base", "ours", "theirs"])

    click(page, "Merge by hand")
    page.get_by_label("File content").fill("both\n")
    for verb, following in ("Save and settle", "keep"), ("Keep ours", "take"):
        click(page, verb)
        expect(page.locator(".path")).to_have_text(following)
    click(page, "Take theirs")
    expect(page.get_by_text("2 changed files")).to_be_visible()
    click(page, "Commit all")
    confirm(page, "Commit")
    landed = {path.name: path.read_text() for path in box.project.iterdir()}
    assert landed == {"by-hand": "both\n", "keep": "ours\n", "take": "theirs\n"}


def test_a_side_that_moved_since_it_was_shown_is_not_overridden(box, contested, console):
    sides = console.call("conflict", session="ours", path="keep")
    box.write({"keep": "a person's edit\n"})
    shown = {side: sides[side]["digest"] for side in ("ours", "theirs")}
    refusal = console.call("settle", 409, session="ours", path="keep", side="ours", **shown)
    assert "has changed since" in refusal["error"]["message"]


def test_a_discard_that_ended_its_session_can_be_taken_back(box, console):
    box.run("run", "--commit", "--shell", "--", "echo work > new; false", status=1)
    name = box.run("session", "list", "-q").stdout.strip()
    checkpoint = console.call("discard", session=name)["checkpoint"]
    assert box.json("session list") == {"sessions": []}
    console.call("restore", session=name, checkpoint=checkpoint)
    assert box.changes(name) == {"new": "added"}
