"""The verbs. Each is the module `deltabox.cli.VERB`, imported only when it is used.

A verb's module has a docstring (its `--help`), `configure(parser)` and `run(args)`, which may
return an exit status.
"""

COMMANDS: dict[str, dict[str, str]] = {
    "Begin with these": {
        "run": "run a command in a session, which is created if need be",
        "diff": "show a session's pending changes",
        "commit": "publish pending changes to the project",
        "abort": "discard pending changes",
    },
    "Work in a session": {
        "exec": "run a command in an existing session",
        "read": "print one of a session's files",
        "write": "replace one of a session's files with standard input",
        "path": "print a directory where your own editor can work in a session's tree",
        "open": "start your editor there",
    },
    "See what is going on": {
        "status": "show a session's state",
        "console": "watch and review every session in a browser",
        "history": "show the commands and operations that led here",
    },
    "Work beside others": {
        "sync": "take in what others have published, merging where needed",
        "resolve": "settle a conflict by choosing a side, or in a merge tool",
        "log": "list the project's publications",
        "undo": "reverse a publication",
    },
    "Go back, or branch out": {
        "checkpoint": "remember a session's state, or list its checkpoints",
        "restore": "return to a checkpoint, or take back an abort",
        "review": "keep or discard one task's changes by themselves",
        "fork": "copy a session into an independent sibling",
        "swarm": "run a command in several forks, and keep the best result",
    },
    "Drive it from a program": {
        "serve": "serve the SDK as JSON-RPC on standard input and output",
        "mcp": "give an agent a session's tools over the Model Context Protocol",
    },
    "Manage": {
        "session": "start, list, pause, resume and stop sessions",
        "init": "write the project's defaults for landing, in deltabox.toml",
        "policy": "show, check or widen a policy",
        "doctor": "check what this host supports",
        "gc": "free the space that nothing needs",
        "repair": "make damaged state usable again, with all that is sound",
        "migrate": "end an older release's processes, and take over its state",
        "completion": "print a shell's completion script",
    },
}

VERBS = {verb: summary for group in COMMANDS.values() for verb, summary in group.items()}

# These give their command's exit status, so a failure of deltabox itself is 125.
COMMAND_RUNNERS = frozenset({"run", "exec"})

# What the common verbs import only as they run.
_LAZY = """
blake3 deltabox.progress deltabox.sdk.status deltabox.sdk.files deltabox.sdk.terminal
deltabox.policy.reconcile deltabox.policy.home deltabox.policy.loader deltabox.policy.rules
deltabox.changes.abort deltabox.changes.checkpoints deltabox.changes.commit deltabox.changes.pending
deltabox.changes.baseline deltabox.changes.sync deltabox.git.ignore deltabox_fs.direct
deltabox.review.patch deltabox.review.display
deltabox.session.view_config deltabox_fs.clone deltabox_fs.fuse.client deltabox_fs.delta.delta
deltabox_fs.fuse.library deltabox_isolation.probe deltabox.git.publisher
concurrent.futures.thread deltabox.changes.branch deltabox.sdk.workflows.commit
deltabox.policy.git_needs deltabox.sdk.workflows.landing_loop
deltabox.changes.relocation deltabox.changes.view_paths
"""


def warm() -> None:
    """Load all that the verbs need, once, in a warm server that then forks a worker per call.

    It reads neither the environment nor the current directory, and starts no thread.
    """
    from deltabox.cli.parsers import parser_for

    for module in _LAZY.split():
        __import__(module)
    for verb in VERBS:
        parser_for(verb)
