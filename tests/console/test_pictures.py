"""The page tells the truth about sessions, history and itself, and always offers a way on."""

import os
import shutil
import signal

import pytest
from playwright.sync_api import expect

from tests.inside.test_steps import claude, with_agent
from tests.support.console import Console, click, confirm, dialog, refused

TEXT = "".join(f"line {n}\n" for n in range(20))


@pytest.mark.parametrize("renamer", ["ours", "theirs"])
def test_a_rename_against_an_edit_shows_as_one(box, console, page, renamer):
    box.write({"old": TEXT})
    for name in "ours", "theirs":
        box.sh("mv old new" if name == renamer else "echo more >> old", name)
    box.run("commit", "theirs")
    page.goto(console.url("changes", "ours"))
    click(page, "Commit all")
    confirm(page, "Commit")
    expect(page.locator(f".side.{renamer}")).to_contain_text("renamed it to newline 0")
    click(page, "Merge what can be merged")
    expect(page.get_by_text("must be settled")).to_be_hidden()
    assert box.sh("cat new", "ours") == TEXT + "more\n"


def test_conflicts_over_a_directory_and_in_git_offer_an_action(box, console, page):
    box.git_project({"dir/file": "old\n"})
    box.sh("rm -r dir", "a")
    box.sh("touch dir/new", "b")
    box.run("commit", "b")
    page.goto(console.url("changes", "a"))
    click(page, "Commit all")
    confirm(page, "Commit")
    click(page, "Take theirs")
    expect(page.get_by_text("must be settled")).to_be_hidden()

    box.sh("git commit -qm x --allow-empty; git rev-parse HEAD > .git/MERGE_HEAD", "b")
    page.goto(console.url("changes", "b"))
    click(page, "Commit all")
    confirm(page, "Commit")
    expect(page.get_by_role("link", name="Run a command")).to_be_visible()


def test_the_history_admits_overlap_lists_every_path_and_is_searched(project, console, page):
    session = project.create("a")
    session.restore(session.checkpoint("clean").id)
    with session.spawn("sleep 600"):
        session.exec("touch $(seq -f f%03g 300)")
    page.goto(console.url("history", "a"))
    expect(page.get_by_role("option", name="Restore clean")).to_be_visible()
    page.get_by_label("Search by path").fill("f300")
    page.keyboard.press("Enter")
    expect(page.get_by_role("option", name="Restore clean")).to_be_hidden()
    page.get_by_role("option", name="touch").click()
    expect(page.locator(".pane")).to_contain_text("it cannot be told which changed")
    click(page, "List them all")
    page.get_by_role("link", name="f300").click()
    expect(page.locator(".path")).to_have_text("f300")


def test_a_link_opens_its_own_file_or_says_that_it_cannot(box, project, console, page):
    box.git_project({".gitignore": "deps/\n", "old": TEXT})
    session = project.create("a")
    session.exec("mkdir deps; touch a z deps/one deps/two; mv old renamed")
    for path, shown in ("deps/two", "deps/two"), ("old", "old → renamed"):
        page.goto(console.url("changes", "a", item=path))
        expect(page.locator(".path")).to_have_text(shown)
    page.goto(console.url("changes", "a", item="absent"))
    expect(page.locator(".pane")).to_contain_text("absent is not among these changes")
    page.get_by_label("Filter files").fill("z")
    page.keyboard.press("Escape")
    expect(page.get_by_role("option")).to_have_count(4)
    session.commit()
    page.goto(console.url("history", "a"))
    page.get_by_role("link", name="z", exact=True).click()
    expect(page.locator(".path")).to_have_text("z")


def test_an_agents_step_is_shown_and_taken_back(box, console, page):
    script = "prompt go; tool 'echo 1 > a' First; tool 'echo 2 > a' Second"
    claude(with_agent(box), script, "-s", "agent")
    page.goto(console.url("history", "agent"))
    page.get_by_role("option", name="Step Second").click()
    click(page, "What it did")
    expect(dialog(page).locator(".source")).to_have_text(["1", "2"])
    click(page, "Close")
    click(page, "Restore to before it")
    confirm(page, "Restore")
    assert box.sh("cat a", "agent") == "1\n"


def test_the_overview_shows_real_collisions_and_counts_a_move_once(box, project, page):
    box.git_project({".gitignore": "deps/\n", "dir/file": "old\n", "old": TEXT, "src/a": ""})
    first = project.create("first")
    first.exec("mkdir deps; (cd deps; touch $(seq 400)); mv old new")
    first.fork("second").exec("touch dir/new src/one")
    first.exec("rm -r dir; touch src/two")
    listed = ["dirfirstsecond", "oldfirstsecond", "deps/ignored by gitfirstsecond"]
    expect(page.locator(".overlaps li")).to_have_text(listed)
    row = page.get_by_role("row", name="second")
    expect(row).to_contain_text("403 files")

    row.get_by_role("button", name="Fork").hover()
    page.mouse.down()
    project.connect("second").files.write("src/three", "")
    expect(row).to_contain_text("404 files")
    page.mouse.up()
    expect(dialog(page)).to_contain_text("Fork second")


def test_a_subdirectory_is_refused_and_a_deleted_project_is_removed(box, project, page):
    box.git_project({"src/file": ""})
    click(page, "New session")
    page.get_by_label("Project directory").fill(f"{box.project}/src")
    refused(page, "Start", f"is inside the repository {box.project}")
    click(page, "Cancel")
    project.create("a").files.write("note", "")
    shutil.rmtree(box.project)
    click(page, "Remove…")
    expect(dialog(page).locator("li")).to_have_text(["a"])
    confirm(page, "Remove")
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    assert not os.listdir(box.state / "projects")


def test_a_stalled_console_is_named_and_a_restarted_one_takes_the_page_over(box, console, page):
    console.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    finally:
        console.process.send_signal(signal.SIGCONT)
    console.end()
    expect(page.get_by_role("alert")).to_contain_text("If it was restarted")
    with Console(box, "--port", str(console.port)) as later:
        expect(page.get_by_role("alert")).to_contain_text("no valid token")
        page.context.new_page().goto(later.link)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_an_undo_tells_what_stays_why_it_is_refused_and_when_it_is_undone(box, console, page):
    box.git_project({"file": "old\n"})
    box.sh("echo new > file; git commit -qam New")
    box.run("commit")
    box.run("undo")
    box.run("undo", "2")
    box.write({"file": "a person's\n"})
    page.goto(console.url("publications", item=1))
    expect(page.locator(".undone")).to_have_count(1)
    click(page, "Undo")
    expect(dialog(page)).to_contain_text("git commits that landed with it stay")
    refused(page, "Undo", "file")
    assert "\n" in dialog(page).get_by_role("alert").inner_text()


@pytest.mark.parametrize("how", ["rebase", "branch"])
def test_a_commit_rebases_or_goes_to_a_branch(box, console, page, how):
    box.git_project({"file": ""})
    box.sh("touch ours; git add ours; git commit -qm Ours", "a")
    box.host("git commit -q --allow-empty -m Theirs")
    page.goto(console.url("changes", "a"))
    click(page, "Commit all")
    page.get_by_text("Rebase, gate or branch").click()
    if how == "rebase":
        page.get_by_label("Land it").select_option("rebase")
    else:
        page.get_by_label("Branch", exact=True).fill("topic")
    confirm(page, "Commit")
    if how == "rebase":
        assert box.host("git log -2 --format=%s") == "Ours\nTheirs\n"
    else:
        assert box.host("git log -1 --format=%s topic; ls") == "Ours\nfile\n"


def test_a_denial_is_allowed_with_a_button(box, project, console, page):
    box.write({".env": "TOKEN=made-up\n"})
    session = project.create("a")
    assert not session.exec("cat .env").ok
    page.goto(console.url("commands", "a"))
    click(page, "1 denial")
    dialog(page).get_by_role("button", name="Allow").click()
    expect(dialog(page)).to_contain_text("Allowed")
    assert session.exec("cat .env").text == "TOKEN=made-up\n"


def test_a_narrow_window_cuts_off_no_name_and_no_button(project, console, page):
    name, path = "s" * 60, "directory/" * 12 + "the-end.txt"
    project.create(name).files.write(path, "text\n")
    page.set_viewport_size({"width": 640, "height": 700})
    expect(page.get_by_role("button", name="Stop")).to_be_in_viewport(ratio=1)
    page.goto(console.url("changes", name))
    for label in "Stop", "Commit all":
        expect(page.get_by_role("button", name=label)).to_be_in_viewport(ratio=1)
    for selector in "h1", ".path":
        assert page.locator(selector).evaluate("e => e.scrollWidth <= e.clientWidth")
