"""From a policy's image and engine to an image that a working engine has."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from tempfile import TemporaryDirectory
from typing import NamedTuple

from deltabox import progress
from deltabox.errors import PolicyError, UnavailableError
from deltabox.images import devcontainer
from deltabox.policy.containers import DEFAULT_IMAGE, is_reference
from deltabox.policy.host import leads_through, read_regular, within
from deltabox.policy.model import Policy
from deltabox.policy.rules import PathRules
from deltabox.state.layout import ProjectPaths
from deltabox_isolation.container.engines import ENGINES, LOCATORS, Engine, EngineError

MAX_FILE_BYTES = 1 << 20
DEFAULT_FILE = os.path.join(os.path.dirname(__file__), "Containerfile")


class Image(NamedTuple):
    engine: Engine
    id: str
    env: dict[str, str]
    notices: tuple[str, ...]


def installed_engines(project: str, environ: Mapping[str, str] = os.environ) -> Iterator[Engine]:
    """The engines on PATH, the best first. None that a commit could have put there."""
    names = [*ENGINES] if sys.platform == "linux" else ["container", "docker", "podman"]
    locators = {name: environ[name] for name in LOCATORS if name in environ}
    directories = [each for each in os.get_exec_path(environ) if os.path.isabs(each)]
    for name in names:
        for program in (os.path.join(directory, name) for directory in directories):
            is_program = os.access(program, os.X_OK) and os.path.isfile(program)
            if is_program and not leads_through(program, project):
                yield ENGINES[name](program, locators)
                break


def resolve(project: ProjectPaths, policy: Policy) -> Image:
    """Find the image, or else pull or build it."""
    assert policy.image
    engines = [e for e in installed_engines(project.root) if policy.engine in (None, e.name)]
    if not engines:
        raise UnavailableError(
            f"--image needs {policy.engine or 'a container engine'}, and none is on PATH",
            "Install podman, docker or Apple's container. A session without --image needs none.",
        )
    name = DEFAULT_FILE if policy.image == DEFAULT_IMAGE else policy.image
    source = devcontainer.Devcontainer(name, None, "", [], {}, [])
    if os.path.isabs(name) and name.endswith(".json"):
        source = devcontainer.parse(_read(name), name, project.root)
        _require_safe(source, name, project)
    elif os.path.isabs(name):
        source = source._replace(image=None, file=name, context=os.path.dirname(name))
    ignored = f"{name}: ignored: {', '.join(source.ignored)}"
    build = _Build(source, project, policy) if source.file else None
    reference = build.tag if build else str(source.image)
    engine, id = _first_with(engines, reference, policy.platform)
    if id is None:
        if build:
            build.run(engine)
        else:
            _pull(engine, reference, policy.platform)
        id = engine.find_image(reference) or reference
    return Image(engine, id, source.env, (ignored,) * bool(source.ignored))


def _first_with(
    engines: Sequence[Engine], reference: str, platform: str | None
) -> tuple[Engine, str | None]:
    """The first engine that has the image, or else the first that answers."""
    working, failures = [], []
    for engine in engines:
        try:
            if id := engine.find_image(reference, platform):
                return engine, id
            working.append(engine)
        except EngineError as failure:
            failures.append(failure)
    if not working:
        raise failures[0]
    return working[0], None


def _pull(engine: Engine, reference: str, platform: str | None) -> None:
    output = progress.announce(f"pulling {reference} with {engine.name}")
    try:
        engine.pull(reference, platform, output)
    except EngineError as failure:
        raise UnavailableError(
            f"the image {reference} is not here, and {failure.message}",
            "Check its name, which may need its registry (docker.io/library/debian), and your "
            "network and login. A file's path starts with ./",
        ) from None


def _require_safe(source: devcontainer.Devcontainer, path: str, project: ProjectPaths) -> None:
    if source.image and not is_reference(source.image):
        raise PolicyError(f"{path}: {source.image!r:.120} is not the name of an image")
    if source.file and leads_through(path, project.root):
        for named in (source.file, source.context):
            if not within(os.path.realpath(named), project.root):
                raise PolicyError(
                    f"{path} lies in the project, so it cannot build from {named}",
                    "Keep its Containerfile and context inside the project.",
                )


def _read(path: str) -> str:
    data = read_regular(os.path.realpath(path), MAX_FILE_BYTES + 1)
    if data is None or len(data) > MAX_FILE_BYTES:
        raise PolicyError(f"{path} is not a readable file of at most 1 MiB", "Check --image.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise PolicyError(f"{path} is not UTF-8", "Save the file as UTF-8.") from None


class _Build:
    """A build whose tag is the hash of all that goes into it, so it is made once."""

    def __init__(self, source: devcontainer.Devcontainer, project: ProjectPaths, policy: Policy):
        from deltabox.images.context import Context

        assert source.file
        self._project, self._file, self._text = project, source.file, _read(source.file)
        self._rules = PathRules(policy, project)
        self._options = source.build_options + [f"--platform={policy.platform}"] * bool(
            policy.platform
        )
        top = os.path.realpath(source.context)
        self._context = Context(top, source.file, self._text, self._is_hidden)
        inputs = json.dumps([self._text, self._options]).encode() + self._context.digest()
        self.tag = f"localhost/deltabox-build:{hashlib.sha256(inputs).hexdigest()[:24]}"

    def run(self, engine: Engine) -> None:
        output = progress.announce(f"building {self._file} with {engine.name}")
        with TemporaryDirectory(prefix="deltabox-build-") as scratch:
            self._context.copy_to(context := os.path.join(scratch, "context"))
            with open(
                file := os.path.join(scratch, "Containerfile"), "w", encoding="utf-8"
            ) as copy:
                copy.write(self._text)
            try:
                engine.build(self.tag, file, context, self._options, output)
            except EngineError as failure:
                raise UnavailableError(
                    f"cannot make an image of {self._file}: {failure.message}",
                    "Mend the step that failed. A build sees no file that sessions cannot.",
                ) from None

    def _is_hidden(self, path: str, is_dir: bool) -> bool:
        root = self._project.root
        if within(path, root) and path != root:
            return self._rules.absent(os.fsencode(os.path.relpath(path, root)), is_dir)
        return within(path, self._project.state)
