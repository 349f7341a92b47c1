"""Run commands confined in a copy-on-write view of a project."""
