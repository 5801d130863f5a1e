"""Finding an agent by name, and checking its options."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ConfigDict, JsonValue, PydanticUserError, TypeAdapter, ValidationError

from seqbench.agent import Spec
from seqbench.doors.stating import digest, stated
from seqbench.errors import InputError, invalid, unknown
from seqbench.files import user_path

AgentLike = str | Callable[..., Any]


@cache
def registered() -> dict[str, EntryPoint]:
    points = entry_points(group="seqbench.agents")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


@dataclass(frozen=True)
class AgentMaker:
    name: str
    factory: Callable[..., Any]
    options: dict[str, JsonValue]  # those that are not its defaults, as the record states them
    settings: dict[str, JsonValue]  # all of them
    code: str | None

    def __call__(self, spec: Spec, seed: int) -> Any:
        agent = self.factory(spec, seed)
        for method in ("learn(batch)", "predict(images, tasks)"):
            if not callable(getattr(agent, method.partition("(")[0], None)):
                raise InputError(f"The agent {self.name} has no method {method}. Add one.")
        return agent


def find_agent(agent: AgentLike, options: Mapping[str, Any] | None = None) -> AgentMaker:
    factory = _load(agent) if isinstance(agent, str) else agent
    if not callable(factory) or (hasattr(factory, "learn") and not inspect.isclass(factory)):
        raise InputError(
            f"The agent is a {type(factory).__name__} object. Pass its class, or a function of "
            "(spec, seed) that makes one, so that every run starts afresh."
        )
    if not isinstance(options, Mapping | None):
        raise InputError(f"agent_options must be a dict, not a {type(options).__name__}.")
    given = {str(key): value for key, value in (options or {}).items()}
    if isinstance(factory, partial) and not factory.args:
        given = factory.keywords | given
        factory = factory.func
    name = _name(agent if isinstance(agent, str) else factory)
    values, defaults = _checked_options(name, factory, given)
    settings = {key: stated(value) for key, value in (defaults | values).items()}
    chosen = {
        key: value
        for key, value in settings.items()
        if key not in defaults or value != stated(defaults[key])
    }
    return AgentMaker(name, partial(factory, **values), chosen, settings, code_digest(agent))


def _load(text: str) -> Any:
    if text in registered():
        return registered()[text].load()
    source, _, attribute = text.rpartition(":")
    if not source:
        mend = "Give a name from `seqbench list`, package.module:Class or path/to/file.py:Class."
        raise unknown("agent", text, registered(), mend)
    file = agent_file(text)
    module = _import_file(file) if file else _import(source)
    if not hasattr(module, attribute):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
        raise unknown(f"class in {source}:", attribute, own)
    return getattr(module, attribute)


def _import(name: str) -> ModuleType:
    missing = InputError(
        f"There is no module {name!r}. Install its package, or give path/to/file.py:Class."
    )
    if not all(part.isidentifier() for part in name.split(".")):
        raise missing
    if "" not in sys.path:
        sys.path.append("")  # the working folder, as `python -m` would have it
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _import_file(path: Path) -> ModuleType:
    name = f"_seqbench_agent_{digest(str(path.resolve()))}"
    found = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and found and found.loader):
        raise InputError(f"There is no file {path}. Give the agent as path/to/file.py:Class.")
    if str(path.resolve().parent) not in sys.path:
        sys.path.append(str(path.resolve().parent))  # for the modules beside it
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def _name(agent: Any) -> str:
    if not isinstance(agent, str):
        named = agent if hasattr(agent, "__qualname__") else type(agent)
        agent = f"{named.__module__}:{named.__qualname__}"
    file = agent_file(agent)
    known = {point.value: point.name for point in registered().values()}
    return known.get(agent, f"{file.name}:{agent.rpartition(':')[2]}" if file else agent)


def agent_file(agent: str) -> Path | None:
    """The file of an agent that is given as path/to/file.py:Class."""
    source = agent.rpartition(":")[0]
    return user_path(source) if source.endswith(".py") else None


def code_digest(agent: AgentLike) -> str | None:
    """Of the agent's own file, if it is given as one."""
    file = agent_file(agent) if isinstance(agent, str) else None
    return digest(file.read_text("latin-1")) if file and file.is_file() else None


def _checked_options(
    name: str, factory: Any, given: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The given values, converted as their annotations say, and the defaults."""
    try:
        signature = inspect.signature(factory, eval_str=True)
    except (NameError, AttributeError):  # annotations that exist only for a type checker
        signature = inspect.signature(factory)
    try:
        taken = signature.bind_partial("spec", "seed").arguments
    except TypeError:
        raise InputError(f"The agent {name} must take (spec, seed) before its options.") from None
    rest = [p for p in signature.parameters.values() if p.name not in taken]
    named = {p.name: p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    values = dict(given)
    for key, value in given.items():
        if key in named:
            values[key] = _converted(name, named[key], value)
        elif not any(p.kind is p.VAR_KEYWORD for p in rest):
            raise unknown(f"option of the agent {name}:", key, named)
    for key, parameter in named.items():
        if parameter.default is parameter.empty and key not in given:
            raise InputError(f"The agent {name} needs the option {key}. Give it a value.")
    return values, {key: p.default for key, p in named.items() if p.default is not p.empty}


def _converted(name: str, parameter: inspect.Parameter, value: Any) -> Any:
    kind = parameter.annotation
    if kind is parameter.empty or isinstance(kind, str) or value is parameter.default:
        return value
    config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    try:
        return TypeAdapter(kind, config=config).validate_python(value)
    except PydanticUserError:  # a type that pydantic does not know
        return value
    except ValidationError as error:
        raise invalid(f"the agent {name}", error, parameter.name) from None
