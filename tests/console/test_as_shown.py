"""An action acts on what the page showed, names all that it affects, or is refused."""

import io
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.console import click, confirm, dialog, refused

LINES = "".join(f"{n}\n" for n in range(1, 1501))


@pytest.fixture
def session(box, project):
    box.write({"long": LINES, "dir/kept": "old\n", "old": "moved\n"})
    return project.create("a")


def show_changes(page, console, rows):
    page.goto(console.url("changes", "a"))
    expect(page.get_by_role("option")).to_have_count(rows)


def published(project):
    return [change.path for change in project.log()[-1].changes]


@pytest.mark.parametrize("how", ["a discard", "another tab"])
def test_lines_that_came_later_are_pointed_out(project, session, console, page, how):
    session.exec("echo read > note; touch other")
    show_changes(page, console, 2)
    expect(page.locator(".source")).to_have_text("read")
    session.exec("echo 'slipped in' >> note")
    if how == "a discard":
        page.get_by_label("Choose other").check()
        click(page, "Discard 1 file")
        confirm(page, "Discard")
    else:
        page.get_by_role("link", name="Files").click()
        page.get_by_role("link", name="Changes").click()
    expect(page.locator(".source.unread")).to_have_text(["slipped in"])
    click(page, "Commit all")
    expect(dialog(page).locator(".warning li")).to_have_text(["note"])
    click(dialog(page), "Commit")
    expect(page.get_by_label("Commit them unread")).to_be_focused()
    assert not project.log()
    click(page, "Cancel")
    click(page, "Mark as read")
    click(page, "Commit all")
    confirm(page, "Commit")
    assert "note" in published(project)


def test_undoing_a_discard_keeps_later_work(box, view, console, page):
    box.view = view
    box.write({"gone/file": "old\n"})
    box.sh("echo one > one; echo two > two; rm -r gone", "a")
    show_changes(page, console, 3)
    for name in "one", "gone/file":
        page.get_by_label(f"Choose {name}").check()
    click(page, "Discard 2 files")
    confirm(page, "Discard")
    box.sh("echo later | tee -a two > three", "a")
    click(page.locator(".toast"), "Undo")
    expect(page.get_by_role("option")).to_have_count(4)
    assert box.sh("cat one two three; ls gone", "a") == "one\ntwo\nlater\nlater\n"


def test_undoing_a_discard_spares_a_file_that_was_written_again(session, console):
    session.exec("echo first > file; mkdir new; echo in > new/file; rm -r dir")
    made = console.call("discard", session="a")
    session.files.write("file", "again\n")
    undo = {"session": "a", "checkpoint": made["checkpoint"], "paths": None}
    assert "file has been changed again" in str(console.call("undo_discard", 409, **undo))
    assert session.status().changed == ("file",)
    session.exec("mv file other")
    assert console.call("undo_discard", **undo) == {"with_git": False}
    assert session.exec("cat file other new/file; ls dir").text == "first\nagain\nin\n"


@pytest.mark.parametrize("meanwhile", ["more work", "another session", "a checkpoint"])
def test_a_stop_is_refused_if_more_would_go_than_it_named(project, session, page, meanwhile):
    session.files.write("note", "")
    click(page.get_by_role("row", name="1 file"), "Stop")
    expect(dialog(page).locator("li")).to_have_text(["note"])
    if meanwhile == "another session":
        session.stop(force=True)
        project.create("a").files.write("note", "")
    elif meanwhile == "more work":
        session.exec("touch $(seq 40)")
    else:
        session.checkpoint()
    refused(page, "Stop and lose the work", "shown")
    assert project.connect("a").diff()


def test_a_stop_tells_of_checkpoints_and_discards(session, page):
    session.checkpoint("before the storm")
    session.files.write("note", "")
    session.abort()
    click(page, "Stop")
    expect(dialog(page).locator("li")).to_contain_text(["before a discard", "before the storm"])


def test_a_stop_tells_that_a_direct_sessions_work_stays(box, project, page):
    project.create("a", view="direct").exec("echo stays > note")
    click(page, "Stop")
    expect(dialog(page)).to_contain_text("These stay in the project")
    expect(dialog(page)).not_to_contain_text("lost")
    confirm(page, "Stop")
    assert box.read("note") == "stays\n"


def test_all_that_lands_is_shown_as_ticked(project, session, console, page):
    session.exec("chmod 711 dir; echo new > dir/kept; mv old moved; mkdir old; echo x > old/inner")
    show_changes(page, console, 4)
    inner, kept = page.get_by_label("Choose old/inner"), page.get_by_label("Choose dir/kept")
    page.get_by_label("Choose dir", exact=True).check()
    expect(kept).to_be_checked()
    kept.uncheck()
    expect(page.get_by_label("Choose dir", exact=True)).not_to_be_checked()
    inner.check()
    click(page, "Commit 1 file")
    expect(page.locator(".toast.failed")).to_contain_text("without old")
    inner.uncheck()
    page.get_by_label("Choose moved").check()
    expect(inner).to_be_checked()
    click(page, "Commit 2 files")
    expect(dialog(page).locator("li")).to_have_text(["old → moved", "old/inner"])
    confirm(page, "Commit")
    assert published(project) == ["moved", "old", "old/inner"]


def test_a_ticked_file_or_hunk_lands_while_another_is_written(box, session, console, page):
    session.exec("sed -i -e 1s/^/first/ -e 99s/^/second/ long; echo 1 | tee ready > work")
    show_changes(page, console, 3)
    page.get_by_label("Choose hunk 96,7").check()
    page.get_by_label("Choose ready").check()
    session.files.write("work", "2\n")
    click(page, "Commit 1 file and 1 hunk")
    session.files.write("work", "3\n")
    confirm(page, "Commit")
    assert box.read("long") == LINES.replace("\n99\n", "\nsecond99\n")
    assert session.status().changed == ("long", "work")


@pytest.mark.parametrize("what", ["all", "1 file"])
def test_a_discard_keeps_what_was_not_seen(session, console, page, what):
    session.files.write("note", "seen\n")
    show_changes(page, console, 1)
    page.get_by_label("Choose note").set_checked(what != "all")
    click(page, f"Discard {what}")
    dialog(page).wait_for()
    session.files.write("note", "unseen\n")
    refused(page, "Discard", "has changed since this diff was shown")
    assert session.files.read("note") == b"unseen\n"


def test_discarding_a_file_that_git_holds_warns(box, console, page):
    box.git_project({"file": ""})
    box.sh("echo secret > token; git add token; git commit -qm Add", "a")
    page.goto(console.url("changes", "a"))
    page.get_by_label("Choose token").check()
    click(page, "Discard 1 file")
    expect(dialog(page)).to_contain_text("staged or committed stays there")
    confirm(page, "Discard")
    expect(page.locator(".toast")).to_contain_text("git still holds, and would publish: token")
    click(page, "Commit all")
    expect(dialog(page).locator(".warning li")).to_contain_text(["token, in commit"])


def test_a_restore_names_its_files_and_is_refused_after_more_work(session, console, page):
    session.checkpoint("clean")
    session.files.write("note", "")
    page.goto(console.url("history", "a"))
    click(page, "Restore…")
    click(page, "Next")
    expect(dialog(page).locator("li")).to_have_text(["note"])
    session.files.write("unseen", "")
    refused(page, "Restore", "has changed since")
    assert session.status().changed == ("note", "unseen")


def test_a_merge_by_hand_starts_from_the_merge(box, project, session, console, page):
    session.exec("sed -i 1400s/$/ours/ long")
    with project.create() as sibling:
        sibling.exec("sed -i -e 2s/$/clean/ -e 1400s/$/theirs/ long")
        sibling.commit()
    page.goto(console.url("changes", "a"))
    click(page, "Sync")
    expect(page.locator(".theirs .marked")).to_have_text(["2clean", "1400theirs"])
    click(page, "Merge by hand")
    text = page.get_by_label("File content")
    assert "\n2clean\n" in text.input_value() and "\n1400ours\n|||||||" in text.input_value()
    click(page, "Save and settle")
    expect(dialog(page)).to_contain_text("still has the markers of 1 conflict")
    click(dialog(page), "Cancel")

    text.fill(merged := LINES.replace("\n2\n", "\n2clean\n").replace("1400", "both"))
    session.files.edit("long", "\n7\n", "\nthe agent's\n")
    click(page, "Save and settle")
    expect(dialog(page).locator(".source.minus").first).to_have_text("the agent's")
    confirm(page, "Save over it")
    expect(page.get_by_text("must be settled")).to_be_hidden()
    session.commit()
    assert box.read("long") == merged


def test_the_editor_never_opens_on_text_that_it_lacks(session, console, page):
    page.goto(console.url("files", "a", item="old"))
    expect(page.locator(".source")).to_have_text("moved")
    held = []
    page.route("**/api/view", lambda route: held.append(route))
    with page.expect_request("**/api/view"):
        click(page, "Edit")
    page.keyboard.press("Control+s")
    session.files.write("old", b"\0 no longer text")
    page.unroute_all()
    expect(page.get_by_text("Binary, or too large")).to_be_visible()
    expect(page.get_by_label("File content")).to_have_count(0)
    assert session.files.read("old") == b"\0 no longer text"


def test_unsaved_text_is_named_and_never_dropped_unasked(session, console, page):
    page.goto(console.url("files", "a", item="old"))
    click(page, "Edit")
    page.get_by_label("File content").fill("mine\n")
    click(page, "Cancel")
    expect(dialog(page)).to_contain_text("Drop what you typed in old?")
    click(dialog(page), "Cancel")
    page.get_by_role("link", name="Overview").click()
    click(page, "Stop")
    expect(dialog(page).locator(".warning li")).to_have_text(["old"])
    click(page, "Cancel")

    session.files.delete("old")
    page.get_by_role("link", name="old in a").click()
    click(page, "Save")
    confirm(page, "Save over it")
    expect(page.get_by_text("Not saved yet")).to_be_hidden()
    assert session.files.read("old") == b"mine\n"


def choose_uploads(page, sent):
    chosen = [{"name": name, "mimeType": "a/b", "buffer": data} for name, data in sent.items()]
    page.locator("[type=file]").set_input_files(chosen)


def test_an_upload_names_all_that_it_would_replace(session, console, page):
    page.goto(console.url("files", "a"))
    expect(page.get_by_role("option")).to_have_count(3)
    session.files.write("later", "the agent's")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packing:
        packing.writestr("dir/kept", "packed")
    choose_uploads(page, {"later": b"mine", "more.zip": archive.getvalue()})
    page.get_by_label("Unpack archives").check()
    click(dialog(page), "Upload")
    expect(dialog(page).locator("li")).to_have_text(["later", "dir/kept"])
    session.files.write("later", "the agent's again")
    click(dialog(page), "Replace")
    expect(dialog(page).locator("li")).to_have_text(["later"])
    assert session.files.read("later") == b"the agent's again"
    confirm(page, "Replace")
    assert [session.files.read(path) for path in ("later", "dir/kept")] == [b"mine", b"packed"]


def test_a_cancelled_upload_stops(session, console, page):
    page.goto(console.url("files", "a"))
    page.route("**/api/upload", lambda route: None)
    choose_uploads(page, {"one": b"", "two": b""})
    with page.expect_request("**/api/upload"):
        click(dialog(page), "Upload")
    refused(page, "Cancel", "Stopped after 0 files")
    assert not session.diff()


def test_a_gate_shows_its_output_and_can_be_cancelled(project, session, console, page):
    session.files.write("note", "")
    show_changes(page, console, 1)
    click(page, "Commit all")
    page.get_by_text("Rebase, gate or branch").click()
    page.get_by_label("Gate", exact=True).fill("echo testing; sleep 600")
    click(dialog(page), "Commit")
    expect(dialog(page).locator(".output")).to_contain_text("testing")
    refused(page, "Cancel", "nothing was published")
    page.get_by_label("Gate", exact=True).fill("echo broken; exit 1")
    refused(page, "Commit", "the gate failed")
    expect(dialog(page).locator(".output")).to_contain_text("broken")
    assert not project.log()
    page.get_by_label("Gate", exact=True).fill("test -e note")
    confirm(page, "Commit")
    assert published(project) == ["note"]


def test_an_action_that_cannot_be_cancelled_says_so(session, console, page):
    session.files.write("note", "")
    show_changes(page, console, 1)
    page.route("**/api/discard", lambda route: None)
    click(page, "Discard all")
    click(dialog(page), "Discard")
    page.keyboard.press("Escape")
    expect(dialog(page)).to_contain_text("cannot be cancelled")


def test_two_lines_run_as_two_commands(session, console, page):
    page.goto(console.url("commands", "a"))
    page.get_by_label("Command", exact=True).focus()
    page.keyboard.insert_text("rm long\ncat old")
    page.keyboard.press("Enter")
    expect(page.locator(".output")).to_have_text("moved")
    assert session.status().changed == ("long",)


def test_show_more_keeps_the_focus_and_never_joins_two_versions(session, console, page):
    page.goto(console.url("files", "a", item="long"))
    expect(page.locator(".source")).to_have_count(1000)
    session.files.write("long", "other\n" * 1500)
    click(page, "Show more")
    expect(page.locator(".toast.failed")).to_contain_text("has changed since its start was shown")
    session.files.write("long", LINES)
    page.keyboard.press("Enter")
    expect(page.locator(".source").last).to_have_text("1500")
    expect(page.locator(".code")).to_be_focused()
