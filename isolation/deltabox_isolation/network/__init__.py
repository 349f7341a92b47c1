"""The ways in and out of a session that has no network of its own."""
