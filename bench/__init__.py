"""deltabox beside no sandbox and its peers. Run `python -m bench --help`."""
