"""Finding an agent, and identifying it by its name, its options and its code.

An agent may be a combination of parts, such as the mechanisms in "replay+l2". Each part names a
class in its attribute `agent_builder`. That class follows the `Recipe` protocol, through which
seqbench builds the agent without importing the baselines.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from pydantic import JsonValue

from seqbench.agent import Spec
from seqbench.errors import InputError, unknown
from seqbench.records.identity import AgentIdentity
from seqbench.runner.agent_options import Parameter, checked_options, parameters_of
from seqbench.usercode.files import file_digest
from seqbench.usercode.loading import file_of, load_object, short_name, use_folder_of
from seqbench.usercode.values import digest, stated
from seqbench.usercode.versions import Version, files_digest, helpers_digest

AgentLike = str | Callable[..., Any] | Sequence[Any]

_BUILDER = "agent_builder"


class Recipe(Protocol):
    """Builds a combined agent. Its constructor takes the parts by name, and the user's options."""

    parameters: dict[str, tuple[Any, Any]]  # each option's annotation and default
    options: dict[str, Any]  # the user's options, under their names in `parameters`
    methods: Any  # an object that has the same optional methods as the agent will have

    def __call__(self, spec: Spec, seed: int, **options: Any) -> Any:
        """Return a new agent."""


@cache
def registered() -> dict[str, EntryPoint]:
    """Return the entry points of all installed agents, sorted by name."""
    points = entry_points(group="seqbench.agents")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


@dataclass(frozen=True)
class AgentMaker:
    """An agent that has been found and checked. Calling it makes a new instance for a run."""

    identity: AgentIdentity
    factory: Callable[..., Any]
    options: dict[str, JsonValue]  # those that differ from the defaults, in the form for records
    methods: Any = None  # an object with the agent's methods, such as its class, if one is known
    file: Path | None = None
    version: Version = field(default_factory=Version)
    given: tuple[str, ...] = ()  # the names of the options that were set, even to their defaults

    @property
    def name(self) -> str:
        """The agent's name in records."""
        return self.identity.name

    @property
    def settings(self) -> dict[str, JsonValue]:
        """The values of all the agent's options, including the defaults."""
        return dict(self.identity.settings)

    def __call__(self, spec: Spec, seed: int) -> Any:
        """Return a new agent, after checking that it has `learn` and `predict`."""
        if self.file:  # the agent may import its helper modules only now
            use_folder_of(self.file)
        agent = self.factory(spec, seed)
        for method in ("learn(batch)", "predict(images, tasks)"):
            if not callable(getattr(agent, method.partition("(")[0], None)):
                raise InputError(f"The agent {self.name} has no method {method}. Add one.")
        return agent


def parts_of(agent: str, folder: Path = Path()) -> list[str]:
    """Split "first+second" into its parts, but not at a plus sign within a file's path."""
    file = file_of(agent)
    if agent in registered() or (file and (folder / file).is_file()):
        return [agent]
    parts: list[str] = []
    for piece in agent.split("+"):
        is_path = bool(parts) and re.search(r"[/\\]", parts[-1]) and not file_of(parts[-1])
        parts += [f"{parts.pop()}+{piece}"] if is_path else [piece]
    return [part.strip() for part in parts]


def _asked_parts(agent: AgentLike) -> list[Any]:
    asked = parts_of(agent) if isinstance(agent, str) else agent
    return list(asked) if isinstance(asked, list | tuple) and asked else [asked]


def agent_name(agent: AgentLike) -> str:
    """Return the agent's name in records, without loading it."""
    plain = agent.func if isinstance(agent, partial) and not agent.args else agent
    return "+".join(map(_name, _asked_parts(plain)))


def options_by_name(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return a user's `agent_options` as a new dict, and refuse anything but a mapping or None."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"agent_options must be a dict, not a {type(options).__name__}.")
    return {str(key): value for key, value in (options or {}).items()}


def find_agent(agent: AgentLike, options: Mapping[str, Any] | None = None) -> AgentMaker:
    """Load an agent, check its options, and compute its identity.

    Args:
        agent: Anything that `seqbench.run` accepts as an agent.
        options: The agent's keyword arguments.

    Raises:
        InputError: If the agent cannot be found, or if an option is unknown or invalid.
    """
    given = options_by_name(options)
    if isinstance(agent, partial) and not agent.args:
        given, agent = agent.keywords | given, agent.func
    asked = _asked_parts(agent)
    parts = [_load(each) if isinstance(each, str) else each for each in asked]
    if len(parts) == 1 and isinstance(parts[0], partial) and not parts[0].args:
        given, parts = parts[0].keywords | given, [parts[0].func]
    names = [_name(each) for each in asked]
    name = "+".join(names)

    factory: Any = parts[0]
    if len(parts) > 1 or hasattr(factory, _BUILDER):
        recipe = _combined(dict(zip(names, parts, strict=True)), names, given)
        factory, methods, given = recipe, recipe.methods, recipe.options
        parameters = {key: Parameter(*each) for key, each in recipe.parameters.items()}
    elif not callable(factory) or (hasattr(factory, "learn") and not isinstance(factory, type)):
        raise InputError(
            f"The agent is a {type(factory).__name__} object. Pass its class, or a function of "
            "(spec, seed) that makes one, so that every run starts from scratch."
        )
    else:
        methods = factory if isinstance(factory, type) else None
        parameters = parameters_of(name, factory, given)
    values = checked_options(name, parameters, given)

    defaults = {key: each.default for key, each in parameters.items() if each.has_default}
    code_files = {k: f for k, v in values.items() if (f := _existing_file(v))}
    settings = {
        key: short_name(value) if key in code_files else stated(value)
        for key, value in (defaults | values).items()
    }
    chosen = {k: v for k, v in settings.items() if k not in defaults or v != stated(defaults[k])}

    # If the agent comes from a single file, the identity's `code` is that file's digest.
    files = [file for each in asked if (file := file_of(each))]
    only_file = files[0] if files and len(asked) == 1 else None
    objects = [part for each, part in zip(asked, parts, strict=True) if not file_of(each)]
    network = values.get("network") if hasattr(parts[0], _BUILDER) else None
    if isinstance(network, str) and ":" in network:  # load it now, to report a wrong name early
        loaded = load_object(network)
        objects += [] if file_of(network) else [loaded]
    version = Version(
        *objects, *(value for key, value in sorted(values.items()) if key not in code_files)
    )
    digests = [
        helpers_digest(only_file) if only_file else files_digest(files),
        files_digest(code_files.values()),
        version.digest,
    ]
    sources = digest(repr(digests)) if any(digests) else None
    identity = AgentIdentity(name, settings, file_digest(only_file) if only_file else None, sources)
    file = next(iter(files), None)
    return AgentMaker(
        identity, partial(factory, **values), chosen, methods, file, version, (*values,)
    )


def _combined(parts: dict[str, Any], names: list[str], options: dict[str, Any]) -> Recipe:
    if len(parts) < len(names):
        raise InputError(f"{'+'.join(names)} names the same part twice. Remove one of the two.")
    for name, part in parts.items():
        if not hasattr(part, _BUILDER):
            raise InputError(
                f"{name} is a whole agent, and only mechanisms combine. Run it alone, or write "
                "it as a seqbench_baselines.Mechanism."
            )
    return resolve_name(getattr(parts[names[0]], _BUILDER))(parts, options)


def _existing_file(value: object) -> Path | None:
    file = file_of(value)
    return file if file and file.is_file() else None


def _load(text: str) -> Any:
    if text in registered():
        return registered()[text].load()
    if not text.rpartition(":")[0]:
        advice = "Give a name from `seqbench list`, package.module:Class or path/to/file.py:Class."
        raise unknown("agent", text, registered(), advice)
    return load_object(text)


def _name(agent: Any) -> str:
    if not isinstance(agent, str):
        named = agent if hasattr(agent, "__qualname__") else type(agent)
        agent = f"{named.__module__}:{named.__qualname__}"
    known = {point.value: point.name for point in registered().values()}
    return known.get(agent, short_name(agent))
