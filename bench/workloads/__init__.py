"""The workloads by name. Each checks what its contenders did."""

from collections.abc import Callable, Iterator

from bench.measure import Result
from bench.site import Site
from bench.workloads import (
    branches,
    clones,
    commands,
    containers,
    crowds,
    editing,
    growth,
    memory,
    publishing,
    starting,
    steps,
)

WORKLOADS: dict[str, Callable[[Site], Iterator[Result]]] = {
    "exec": commands.empty_command,
    "start": starting.warm_and_cold,
    "read": commands.reading,
    "write": commands.writing,
    **editing.WORKLOADS,
    "tests": commands.django_tests,
    "make": commands.c_build,
    "npm": commands.npm_ci,
    "one-file": publishing.one_file,
    "hundred": publishing.hundred_files,
    "large": publishing.large_files,
    "many": growth.many_files,
    "deep": growth.deep_trees,
    "moved-tracked": growth.tracked_move,
    "sparse": growth.sparse_file,
    "flat": publishing.project_size,
    "gate": publishing.gate,
    "log": publishing.log_length,
    "checkpoint": publishing.checkpoints,
    "steps": steps.steps,
    "clone": starting.clone_view,
    "clone-reuse": clones.reuse,
    "clone-exec": clones.empty_command,
    "clone-verbs": clones.no_forks,
    "clone-checkpoints": clones.checkpoints,
    "clone-sync": clones.sync,
    "container": containers.containers,
    "crowd": crowds.eight_sessions,
    "rebase": branches.rebasing,
    "base": branches.other_base,
    "busy": crowds.busy_sessions,
    "memory": memory.memory,
}
