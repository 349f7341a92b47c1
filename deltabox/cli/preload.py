"""The modules and parsers that a warm server loads once, before it forks a worker per call."""

from importlib import import_module

from deltabox.cli.parsers import parser_for
from deltabox.cli.verbs import VERBS

# What the common verbs import only as they run.
_LAZY = """
blake3 deltabox.progress deltabox.sdk.status deltabox.sdk.files deltabox.sdk.terminal
deltabox.policy.reconcile deltabox.policy.home deltabox.policy.loader deltabox.policy.rules
deltabox.changes.abort deltabox.changes.checkpoints deltabox.changes.commit deltabox.changes.pending
deltabox.changes.baseline deltabox.changes.sync deltabox.git.ignore deltabox_fs.direct
deltabox.review.patch deltabox.review.display
deltabox.session.view_config deltabox_fs.clone deltabox_fs.fuse.client deltabox_fs.delta.delta
deltabox_fs.fuse.library deltabox_isolation.probe deltabox.git.publisher
"""


def warm() -> None:
    """Load all of it, without reading the environment or the directory, or starting a thread."""
    for module in _LAZY.split():
        import_module(module)
    for verb in VERBS:
        parser_for(verb)
