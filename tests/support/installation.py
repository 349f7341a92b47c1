"""A second installation of deltabox, which a test can alter."""

import sysconfig
import venv


class Installation:
    """A Python that has this one's packages, behind a directory where a test can add its own."""

    def __init__(self, box):
        self.box, home = box, box.root / "python"
        venv.create(home, symlinks=True)
        self.python = home / "bin/python"
        (self.packages,) = home.glob("lib/*/site-packages")
        ours = sysconfig.get_path("purelib")
        (self.packages / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})\n")

    def shadow(self, source):
        self.box.stop_helpers()
        (self.packages / "pyfuse3.py").write_text(source)

    def run(self, *arguments, status=0):
        return self.box._complete([self.python, "-m", "deltabox", *arguments], status=status)
