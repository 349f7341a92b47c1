"""An MCP server whose tools work in one session. Needs the `mcp` extra.

The model chooses no session, policy or host path: whoever makes the server does.
"""

import inspect
import os
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps
from typing import Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

import deltabox
from deltabox import aio
from deltabox.aio._threads import Call
from deltabox.integrations._transcript import MAX_BYTES, Transcript, spelled, whole_characters
from deltabox.sdk import operations
from deltabox.sdk.content import is_binary
from deltabox.sdk.lifecycle import require_forks
from deltabox.sdk.workflows.landing_loop import require_command

__all__ = ["create_server"]

_INSTRUCTIONS = """\
These tools work in a private copy of the project at {root}. Paths are relative to its top.
Commands are confined: secrets are absent, and only the project and a private home can be written.
Nothing changes the real project until {who}."""
_MOST_ENTRIES = 1000
_READ_ONLY = ("read_file", "list_files", "diff", "status")
# These tools also take, as `**options`, those fields of the operation that a model may set.
_OPERATIONS: dict[str, type[operations.Operation]] = {
    "edit_file": operations.Edit,
    "delete_file": operations.Delete,
    "sync": operations.Sync,
    "commit": operations.Land,
}


def create_server(
    session: deltabox.Session,
    *,
    allow_commit: bool = False,
    gate: str | Sequence[str] | None = None,
) -> MCPServer:
    """Make an MCP server whose tools work in `session`.

    With `allow_commit` there is a commit tool, which lands only what passes `gate`, if given.
    """
    require_command(gate, "gate")
    if allow_commit and gate is not None:
        require_forks(session, "a gate")
    who = "you call commit" if allow_commit else "a person has reviewed the diff and committed it"
    instructions = _INSTRUCTIONS.format(root=_valid(session.project.root), who=who)
    server = MCPServer(
        "deltabox", instructions=instructions, version=deltabox.__version__, log_level="WARNING"
    )
    tools = _Tools(aio.Session(session), gate)
    names = [name for name in vars(_Tools) if name[0] != "_" and (allow_commit or name != "commit")]
    for name in dict.fromkeys((*_READ_ONLY, *names)):
        hints = ToolAnnotations(read_only_hint=name in _READ_ONLY)
        server.add_tool(_as_tool(getattr(tools, name)), annotations=hints, structured_output=False)
    return server


def _as_tool(tool: Callable[..., Awaitable[str]]) -> Callable[..., Awaitable[str]]:
    """A method of `_Tools` with its `**options` spelled out, and with errors that a model sees."""

    @wraps(tool)
    async def call(**given: Any) -> str:
        try:
            return _valid(await tool(**given))
        except deltabox.DeltaboxError as error:
            raise ToolError(_valid(str(error))) from error

    own = [it for it in inspect.signature(tool).parameters.values() if it.kind != it.VAR_KEYWORD]
    options = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=it.default, annotation=it.type
        )
        for name, it in _OPERATIONS.get(tool.__name__, operations.Operation).fields.items()
        if it.mcp
    ]
    vars(call)["__signature__"] = inspect.Signature([*own, *options], return_annotation=str)
    return call


class _Tools:
    """The tools: one for each public method, whose docstring is what the model reads."""

    def __init__(self, session: aio.Session, gate: str | Sequence[str] | None) -> None:
        self._session, self._files, self._gate = session, session.files, gate

    async def exec(self, command: str, cwd: str = ".", timeout: float = 120) -> str:
        """Run a script with /bin/sh, and return its output and exit status.

        Whatever it leaves running is ended with it. The timeout is in seconds.
        """
        output = Transcript()
        result = await self._session.exec(
            command, cwd=cwd, timeout=timeout, on_output=output.add, max_output=0
        )
        return f"{output.text(result)}\n[exit status {result.status}]".lstrip("\n")

    async def read_file(self, path: str, offset: int = 0, limit: int = 2000) -> str:
        """Read up to `limit` lines of a text file, after skipping `offset` lines."""
        if offset < 0 or limit < 1:
            raise ToolError("offset must be 0 or more, and limit 1 or more")
        content = await self._files.read(path)
        if is_binary(content):
            raise ToolError(f"{_valid(path)} is a binary file of {len(content):,} bytes")
        lines = content.splitlines(keepends=True)
        shown: list[bytes] = []
        size = 0
        for line in lines[offset : offset + limit]:
            if shown and size + len(line) > MAX_BYTES:
                break
            is_long = len(line) > MAX_BYTES
            shown.append(
                whole_characters(line[:MAX_BYTES]) + b"[line cut short]\n" if is_long else line
            )
            size += len(line)
        end = offset + len(shown)
        more = f"\n[{len(lines) - end:,} more lines: read on with offset {end}]"
        return spelled(b"".join(shown)) + (more if end < len(lines) else "")

    async def list_files(self, path: str = ".") -> str:
        """List a directory. The names of directories end in a slash."""
        found = await self._files.list(path)
        return _listing([each.path + "/" * (each.kind == "directory") for each in found]) or "empty"

    async def write_file(self, path: str, content: str) -> str:
        """Create or replace a file, making its directories."""
        written = await self._files.write(path, content)
        return f"wrote {written.size:,} bytes to {written.path}"

    async def edit_file(self, path: str, old: str, new: str, **options: Any) -> str:
        """Replace the text `old`, which must occur exactly once unless `replace_all` is true."""
        return f"edited {(await self._files.edit(path, old, new, **options)).path}"

    async def delete_file(self, path: str, **options: Any) -> str:
        """Delete a file or an empty directory, or with `recursive` any directory."""
        await self._files.delete(path, **options)
        return f"deleted {path}"

    async def diff(self, paths: list[str] | None = None, stat: bool = False) -> str:
        """Show the pending changes, or those below `paths`. With `stat`, only count their lines."""
        diff = await self._session.diff(paths or None)
        output = Transcript()
        output.add("", os.fsencode(await Call[str]().run(diff.stat if stat else diff.__str__)))
        return output.text() or "no pending changes"

    async def status(self) -> str:
        """List the changed and the unresolved paths, and say whether others have published."""
        status = await self._session.status()
        lines = [f"{status.behind} publication(s) by others are not yet synced"]
        lines += [f"unresolved {path}" for path in status.unresolved]
        return _listing([*lines, *(f"changed {path}" for path in status.changed)])

    async def checkpoint(self, label: str | None = None) -> str:
        """Remember the state of all files, to return to with restore."""
        return f"checkpoint {(await self._session.checkpoint(label)).id}"

    async def restore(self, checkpoint: str) -> str:
        """Return all files to a checkpoint, given by id or label."""
        before = await self._session.restore(checkpoint)
        return f"restored; to take that back, restore {before.id}"

    async def abort(self, paths: list[str] | None = None) -> str:
        """Discard all pending changes, or those below `paths`."""
        result = await self._session.abort(paths)
        way_back = f"; to take that back, restore {result.checkpoint}" if result.checkpoint else ""
        return f"discarded {len(result.discarded)} path(s){way_back}"

    async def sync(self, **options: Any) -> str:
        """Take in others' work. If a file does not merge, theirs is put in FILE.deltabox-theirs.

        Edit such a file to suit both, and delete FILE.deltabox-theirs.
        """
        result = await self._session.sync(**options)
        lines = [f"merged {path}" for path in result.merged]
        lines += [f"updated {path}" for path in result.fast_forwarded]
        return _listing(lines) or "up to date"

    async def resolve(self, paths: list[str], side: Literal["ours", "theirs"]) -> str:
        """Settle unresolved paths whole, with this copy's version (ours) or the project's."""
        left = (await self._session.resolve(paths, side)).conflicts
        return _listing(["resolved", *(f"still unresolved: {each.path}" for each in left)])

    async def commit(self, message: str, **options: Any) -> str:
        """Sync, then publish all pending changes to the real project."""
        output = Transcript()
        try:
            result = await self._session.land(
                gate=self._gate, message=message, on_output=output.add, **options
            )
        except deltabox.GateError as error:
            raise ToolError(f"{error.message}\n{output.text(error.gate)}") from error
        count = len(result.published)
        done = f"published {count} path(s)" if result.committed else "nothing to commit"
        moved = [f"{each.name} is at {each.after}" for each in result.git if each.kind == "ref"]
        return _listing(
            [done, *moved, *(f"held back {h.path}: {h.detail}" for h in result.held_back)]
        )


def _listing(lines: Sequence[str]) -> str:
    more = [f"[and {len(lines) - _MOST_ENTRIES:,} more]"] if len(lines) > _MOST_ENTRIES else []
    return "\n".join([*lines[:_MOST_ENTRIES], *more])


def _valid(text: str) -> str:
    """Text that can be sent: bytes of a name that are not UTF-8 are spelled out."""
    return os.fsencode(text).decode(errors="backslashreplace")
