import time

from playwright.sync_api import expect

from deltabox.history import database
from deltabox.state.layout import ProjectPaths
from tests.support.console import click

MOST_ELEMENTS = 1000


def test_ten_thousand_changed_files_are_listed_in_a_few_rows(project, console, page):
    session = project.create("a", view="clone")
    assert session.exec("seq 2500 > a-long; seq -f f%04g 9999 | xargs touch").ok
    page.goto(console.url("changes", "a"))
    expect(page.get_by_text("10,000 changed files")).to_be_visible()
    expect(page.locator(".source")).to_have_count(999)
    click(page, "Show more")
    expect(page.locator(".source").last).to_have_text("1999")

    page.get_by_role("listbox").press("End")
    expect(page.locator(".path")).to_have_text("f9999")
    expect(page.get_by_role("option", name="f9999")).to_be_in_viewport()
    assert page.locator("*").count() < MOST_ELEMENTS
    page.get_by_label("Filter files").fill("f500")
    expect(page.get_by_role("option")).to_have_count(10)


def test_a_hundred_thousand_events_are_paged_with_none_lost(box, project, console, page):
    session = project.create("a")
    paths = ProjectPaths.of(project.root, str(box.state))
    with database.opened(paths) as history, history:
        for number in range(1, 100_001):
            event = {"session": "a", "kind": "file.write", "status": "ok", "summary": str(number)}
            database.insert(history, event | {"time": time.time()})
    page.goto(console.url("history", "a"))
    expect(page.locator(".what").first).to_have_text("Write 100000")
    session.files.write("latest", "")
    expect(page.locator(".what").first).to_have_text("Write latest")

    for loaded in 1001, 1501:
        page.get_by_role("listbox").press("End")
        expect(page.get_by_role("option").first).to_have_attribute("aria-setsize", str(loaded))
    page.keyboard.press("j")
    expect(page.locator(".pane h2")).to_have_text("Write 99000")
    assert page.locator("*").count() < MOST_ELEMENTS


def test_the_log_is_paged_both_ways(project, console):
    session = project.create("a")
    for number in range(53):
        session.files.write("file", str(number))
        session.commit()

    def numbers(**between):
        return [entry["seq"] for entry in console.call("log", **between)]

    assert numbers() + numbers(before=4) == list(range(53, 0, -1))
    assert numbers(after=51) == [53, 52]
