import sys

from deltabox.cli.main import script

sys.exit(script())
