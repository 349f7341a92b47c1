"""The helper: one process for each live session, which holds its sandbox and serves its view."""
