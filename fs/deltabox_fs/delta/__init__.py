"""The delta: one session's changes over the live source, and every copy-on-write rule.

Its layers, from the bottom:

- storage: `tables` in memory, `journal` and `data` on disk, `store` over them, `checksums`;
- the snapshot: `host` (the live source), `publications`, `git_moves` (with `pins`, `worktree` and
  `seen_versions`), and `snapshot` over them;
- the session's tree: `mtimes`, `tree`;
- changing it: `bases`, `contents`, `editor`, `redirects`, `fastlog`;
- the `View` contract: `changes`, `updates`, `delta`, and `salvage` for a damaged one.

Nothing here knows FUSE. `deltabox_fs.fuse` serves a delta to the kernel and to other processes.
"""
