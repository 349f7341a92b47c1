"""Diffs: from pairs of versions to JSON, a git patch or text for a terminal."""
