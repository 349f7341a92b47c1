"""What deltabox starts outside a session takes no code from the project or the caller's paths."""

import os
import sys

MARKING = "#!/bin/sh\ntouch {}\nexit 1\n"


def test_the_trash_remover_imports_nothing_from_the_callers_paths(box):
    mark = box.root / "ran"
    box.write({"sitecustomize.py": f"open({str(mark)!r}, 'w')"})
    (doomed := box.root / "doomed").mkdir()
    remove = f"""
import os, time
from deltabox.session import trash
trash._remove_in_background({str(doomed)!r})
while os.path.exists({str(doomed)!r}):
    time.sleep(0.01)
"""
    box.host(f'"{sys.executable}" -I -c "$CODE"', env={"CODE": remove, "PYTHONPATH": box.project})
    assert not mark.exists()


def test_a_git_in_the_project_is_never_run_though_it_is_first_on_the_path(box):
    mark = box.root / "ran"
    box.git_project({"a": "1\n2\n3\n4\n5\n"})
    box.write({".venv/bin/git": MARKING.format(mark)})
    (box.project / ".venv/bin/git").chmod(0o755)
    path = os.pathsep.join([f"{box.project}/.venv/bin", ".venv/bin", box.env["PATH"]])
    env = {"PATH": path}
    inside = f"PATH={box.env['PATH']}; sed -i.old s/1/one/ a; rm a.old; git commit -qam one"
    box.sh(inside, "A", env=env)
    box.sh("sed -i.old s/5/five/ a; rm a.old", "B", env=env)
    box.run("diff", "A", env=env)
    box.run("commit", "A", env=env)
    box.run("commit", "B", "--gate", "true", env=env)
    box.run("doctor", env=env, status=None)
    assert box.read("a") == "one\n2\n3\n4\nfive\n"
    assert not mark.exists()
