"""A session's changes: comparing them with the project, and commit, sync, abort and undo."""
