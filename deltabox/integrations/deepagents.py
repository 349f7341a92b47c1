"""A Deep Agents backend whose files and commands are one session's. Needs the `deepagents` extra.

agent = create_deep_agent(model, backend=DeltaboxBackend(session))
"""

import base64
import os
import posixpath
import re
import shutil
import tempfile
import weakref
from datetime import UTC, datetime

from deepagents.backends import FilesystemBackend
from deepagents.backends.protocol import (
    DeleteResult,
    EditResult,
    ExecuteResponse,
    FileData,
    FileDownloadResponse,
    FileInfo,
    FileUploadResponse,
    GlobResult,
    GrepMatch,
    GrepResult,
    LsResult,
    ReadResult,
    SandboxBackendProtocol,
    WriteResult,
)
from deepagents.backends.utils import (
    InvalidGlobPatternError,
    compile_grep_include_glob,
    perform_string_replacement,
    slice_read_response,
)

import deltabox
from deltabox import aio
from deltabox.integrations._transcript import Transcript
from deltabox.sdk.handle import in_project
from deltabox.sdk.process import require_timeout

__all__ = ["DeltaboxBackend"]

# Where the framework keeps notes of its own, which are no part of the project.
_NOTES = re.compile(r"/(large_tool_results|conversation_history)(/|$)|/blobs/[0-9a-f]{64}$")
_SEARCH_SECONDS = 30
_SEARCH_BYTES = 16 << 20
_MOST_MATCHES = 10_000
_ERRORS = {"not_found": "file_not_found", "policy": "permission_denied", "usage": "invalid_path"}


class DeltaboxBackend(SandboxBackendProtocol):
    """A Deep Agents backend that reads, writes and runs commands in one session.

    To the file tools, `/` is the project's top, where commands start. It never publishes: review
    `session.diff()`, and commit it yourself. `timeout` is for commands that the model gives none.
    """

    def __init__(self, session: deltabox.Session, *, timeout: float | None = 120) -> None:
        require_timeout(timeout)
        self._session, self._files, self._timeout = session, session.files, timeout
        directory = tempfile.mkdtemp(prefix="deltabox-notes-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        self._notes = FilesystemBackend(root_dir=directory, virtual_mode=True)

    @property
    def id(self) -> str:
        return f"deltabox-{self._session.name}"

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        output, limit = Transcript(), self._limit(timeout)
        try:
            result = self._session.exec(command, timeout=limit, on_output=output.add, max_output=0)
        except deltabox.DeltaboxError as error:
            return ExecuteResponse(str(error), 125)
        return ExecuteResponse(output.text(result), result.status, bool(output.dropped))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Run a command. Unlike the inherited form, this ends it if the task is cancelled."""
        output, limit, session = Transcript(), self._limit(timeout), aio.Session(self._session)
        try:
            result = await session.exec(command, timeout=limit, on_output=output.add, max_output=0)
        except deltabox.DeltaboxError as error:
            return ExecuteResponse(str(error), 125)
        return ExecuteResponse(output.text(result), result.status, bool(output.dropped))

    def ls(self, path: str) -> LsResult:
        if _is_note(path):
            return self._notes.ls(path)
        try:
            return LsResult(entries=[_entry(each) for each in self._files.list(self._inner(path))])
        except deltabox.DeltaboxError as error:
            return LsResult(error=str(error))

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        if _is_note(file_path):
            return self._notes.read(file_path, offset, limit)
        try:
            content = self._files.read(self._inner(file_path))
            text = content.decode()
        except deltabox.DeltaboxError as error:
            return ReadResult(error=str(error))
        except UnicodeDecodeError:
            encoded = base64.b64encode(content).decode()
            return ReadResult(file_data=FileData(content=encoded, encoding="base64"))
        return slice_read_response(FileData(content=text, encoding="utf-8"), offset, limit)

    def write(self, file_path: str, content: str) -> WriteResult:
        if _is_note(file_path):
            return self._notes.write(file_path, content)
        try:
            self._files.write(self._inner(file_path), content)
        except deltabox.DeltaboxError as error:
            return WriteResult(error=str(error))
        return WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> EditResult:
        if _is_note(file_path):
            return self._notes.edit(file_path, old_string, new_string, replace_all)
        path = self._inner(file_path)
        try:
            text = self._files.read(path).decode(errors="surrogateescape")
            if old_string not in text and "\r\n" in text:  # the model was shown plain newlines
                old_string, new_string = (s.replace("\n", "\r\n") for s in (old_string, new_string))
            outcome = perform_string_replacement(text, old_string, new_string, replace_all)
            if isinstance(outcome, str):
                return EditResult(error=outcome)
            # One step, since the model's other edits to this file may be running beside it.
            self._files.edit(path, old_string, new_string, replace_all=replace_all)
        except deltabox.DeltaboxError as error:
            return EditResult(error=str(error))
        return EditResult(path=file_path, occurrences=outcome[1])

    def delete(self, file_path: str) -> DeleteResult:
        if _is_note(file_path):
            return self._notes.delete(file_path)
        try:
            self._files.delete(self._inner(file_path), recursive=True)
        except deltabox.DeltaboxError as error:
            return DeleteResult(error=str(error))
        return DeleteResult(path=file_path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        if path and _is_note(path):
            return self._notes.glob(pattern, path)
        try:
            matches, top = compile_grep_include_glob(pattern), self._top(path)
            listed, cut = self._search(
                "find", top, "-name", ".git", "-prune", "-o", "-type", "f", "-print0"
            )
        except (deltabox.DeltaboxError, InvalidGlobPatternError) as error:
            return GlobResult(error=str(error))
        names = sorted(name for name in listed.split("\0")[:-1] if matches(_below(name, top)))
        cut = cut or len(names) > _MOST_MATCHES
        found = [FileInfo(path=_outer(name), is_dir=False) for name in names[:_MOST_MATCHES]]
        return GlobResult(matches=found, truncated=cut, truncation_reason="budget" if cut else None)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> GrepResult:
        if path and _is_note(path):
            return self._notes.grep(pattern, path, glob, max_count=max_count)
        try:
            matches, top = compile_grep_include_glob(glob) if glob else None, self._top(path)
            listed, cut = self._search(
                "grep", "-rnHIF", "--null", "--exclude-dir=.git", "-e", pattern, top
            )
        except (deltabox.DeltaboxError, InvalidGlobPatternError) as error:
            return GrepResult(error=str(error))
        found = []
        for line in listed.split("\n")[:-1]:
            name, _, rest = line.partition("\0")
            number, _, text = rest.partition(":")
            if number.isdigit() and (matches is None or matches(_below(name, top))):
                found.append(GrepMatch(path=_outer(name), line=int(number), text=text))
        most = _MOST_MATCHES if max_count is None else max_count
        return GrepResult(matches=found[:most], truncated=cut or len(found) > most)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if _is_note(path):
            return self._notes.upload_files([(path, content)])[0]
        try:
            self._files.write(self._inner(path), content)
        except deltabox.DeltaboxError as error:
            return FileUploadResponse(path, _ERRORS.get(error.kind, error.message))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if _is_note(path):
            return self._notes.download_files([path])[0]
        try:
            if self._files.stat(self._inner(path)).kind == "directory":
                return FileDownloadResponse(path, error="is_directory")
            return FileDownloadResponse(path, self._files.read(self._inner(path)))
        except deltabox.DeltaboxError as error:
            return FileDownloadResponse(path, error=_ERRORS.get(error.kind, error.message))

    def _limit(self, timeout: int | None) -> float | None:
        """A command's timeout. To the framework, 0 means no limit."""
        return self._timeout if timeout is None else timeout or None

    def _inner(self, path: str) -> str:
        """A tool's path, relative to the project. It may start with its path, or its view's."""
        root, path = self._session.project.root, in_project(self._session, path)
        below = path[len(root) :] if f"{path}/".startswith(f"{root}/") else path
        return below.lstrip("/") or "."

    def _top(self, path: str | None) -> str:
        """Where a search starts, in a form that no program takes for an option."""
        found = self._files.stat(self._inner(path or "/")).path
        return found if found == "." else f"./{found}"

    def _search(self, *argv: str) -> tuple[str, bool]:
        """The start of a command's output, and whether there was more."""
        kept = bytearray()

        def keep(stream: str, data: bytes) -> None:
            if stream == "stdout" and len(kept) <= _SEARCH_BYTES:
                kept.extend(data)

        result = self._session.exec(argv, timeout=_SEARCH_SECONDS, on_output=keep, max_output=1000)
        if result.status > 1 and not (kept or result.timed_out):
            raise deltabox.DeltaboxError(result.failure or result.stderr.decode(errors="replace"))
        cut = result.timed_out or len(kept) > _SEARCH_BYTES
        return kept.decode(errors="backslashreplace"), cut


def _is_note(path: str) -> bool:
    return bool(_NOTES.match(posixpath.normpath(path)))


def _below(name: str, top: str) -> str:
    return name[len(top) + 1 :] or posixpath.basename(name)


def _outer(path: str) -> str:
    return "/" + os.fsencode(path.removeprefix("./")).decode(errors="backslashreplace")


def _entry(info: deltabox.FileInfo) -> FileInfo:
    is_dir, changed = info.kind == "directory", datetime.fromtimestamp(info.mtime, UTC).isoformat()
    path = _outer(info.path) + "/" * is_dir
    return FileInfo(path=path, is_dir=is_dir, size=info.size, modified_at=changed)
