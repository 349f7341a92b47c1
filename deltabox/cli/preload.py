"""Loading all that the verbs need, once, in a process that then forks one worker per call."""

from importlib import import_module

from deltabox.cli.commands import VERBS
from deltabox.cli.parsing import parser_for

# What the common verbs import only as they run.
_LAZY = """
blake3 deltabox.progress deltabox.sdk.inspecting deltabox.sdk.files
deltabox.policy.existing deltabox.policy.home deltabox.policy.loading deltabox.policy.rules
deltabox.session.abort deltabox.publish.checkpoints deltabox.publish.commit deltabox.publish.pending
deltabox.publish.settling deltabox.publish.sync deltabox.publish.git.ignore
deltabox.review.patch deltabox.review.summary deltabox.review.terminal
deltabox.runtime.views deltabox_fs.clone deltabox_fs.fuse.client deltabox_fs.delta.delta
deltabox.runtime.fuse_library deltabox_isolation.probe deltabox.publish.git.publisher
"""


def preload() -> None:
    """Reads neither the environment nor the current directory, and starts no thread."""
    for module in _LAZY.split():
        import_module(module)
    for verb in VERBS:
        parser_for(verb)
