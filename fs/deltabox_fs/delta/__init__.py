"""The delta: one session's changes over the live project, and every copy-on-write rule.

Nothing here knows FUSE. `deltabox_fs.fuse` serves a delta to the kernel and to other processes.
"""
