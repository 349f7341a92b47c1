"""Showing changes: from before/after pairs to JSON, a summary, a git patch or a terminal."""
