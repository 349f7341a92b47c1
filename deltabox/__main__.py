import sys

from deltabox.cli.main import main

sys.exit(main(sys.argv[1:]))
