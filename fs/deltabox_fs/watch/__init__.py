"""Which paths each command changed in a real tree. It serves history, never `diff`."""
