"""`doctor --report`, and those of the self-test's steps for a Mac that run anywhere."""

import json

import pytest

from deltabox import DeltaboxError
from deltabox.sdk.mac_self_test import MacSteps


def test_the_report_has_the_findings_and_no_secret(box):
    env = {"DELTABOX_ACTOR": "made-up-secret", "DELTABOX_STATE_DIR": f"{box.home}/state"}
    assert "wrote" in box.run("doctor", "--report", env=env).stderr
    (file,) = box.project.iterdir()
    text = file.read_text()
    assert "made-up-secret" not in text and str(box.home) not in text and "~/state" in text
    report = json.loads(text)
    assert report["ok"] and report["self_test"] and "DELTABOX_ACTOR" in report["variables_set"]
    assert "already exists" in box.run("doctor", "--report", file, status=2).stderr
    assert file.read_text() == text


def test_the_steps_pass_in_a_session_and_one_fails_outside(box):
    inside = MacSteps(box.project, box.sh, lambda: box.run("commit"))
    assert inside.leftovers() and inside.inside() and inside.files()
    with pytest.raises(DeltaboxError, match="outlived"):
        MacSteps(box.project, box.host, print).leftovers()
