"""The history: one ordered record of a project's commands and operations.

A writer appends a line to the spool, and waits for nobody. The next reader
ingests the spool into SQLite, which gives each event its id.
"""
