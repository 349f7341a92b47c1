"""The life of a session: start, fork, checkpoints, end and repair, and the list of projects."""
