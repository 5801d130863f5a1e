"""Building an agent from a list of mechanisms, and giving each its own options."""

import inspect
import re
from dataclasses import fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from seqbench import InputError, Spec
from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import GIVEN_ARGUMENTS, as_dataclass, overrides
from seqbench_baselines.networks import require_known
from seqbench_baselines.per_task import PerTaskLearner
from seqbench_baselines.presets import PerTask

Parameters = dict[str, tuple[Any, Any]]  # each option's annotation and default


def _parameters(function: Any, skip: tuple[str, ...] = ()) -> Parameters:
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError:  # annotations that exist only for a type checker
        signature = inspect.signature(function)
    return {
        name: (each.annotation, each.default)
        for name, each in signature.parameters.items()
        if name not in skip and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    }


def _options_of(kind: type) -> Parameters:
    found = _parameters(as_dataclass(kind).__init__, skip=("self",))
    for field in fields(kind) if is_dataclass(kind) else ():
        if callable(field.default_factory) and field.name in found:
            found[field.name] = found[field.name][0], field.default_factory()
    return found


def _values_of(instance: Any) -> dict[str, Any]:
    """Return the options from which an equal mechanism can be made, as every run does."""
    kind, known = type(instance), _options_of(type(instance))
    arguments, keywords = vars(instance).get(GIVEN_ARGUMENTS, ((), {}))
    values = dict(inspect.signature(kind.__init__).bind(None, *arguments, **keywords).arguments)
    del values[next(iter(values))]  # self
    made = vars(kind(*arguments, **keywords))
    for name, value in vars(instance).items():
        is_plain = isinstance(value, bool | int | float | str | None)
        is_changed = name not in made or (is_plain and name in known and made[name] != value)
        if is_changed or (not is_plain and name in known and is_dataclass(kind)):
            values[name] = value
    for name in values.keys() - known.keys():
        raise InputError(
            f"{kind.__name__} was given {name}, which is not one of its options, so a run would "
            "lose it. Make it an annotated field, or a named argument of __init__."
        )
    return values


def _normalised(name: str) -> str:
    return re.sub(r"[-_]", "", name).lower()


_LEARNER = _parameters(Learner, skip=("spec", "seed", "mechanisms"))


class Recipe:
    """Builds learners that combine the given mechanisms, which are called parts.

    The options of a single part keep their own names. In a combination they are named
    `part.option`.
    """

    def __init__(self, parts: dict[str, Any], options: dict[str, Any]) -> None:
        self._kinds = {n: p if isinstance(p, type) else type(p) for n, p in parts.items()}
        self.parameters: Parameters = dict(_LEARNER)
        self._owners: dict[str, tuple[str, str]] = {}
        for name, kind in self._kinds.items():
            instance_options = {} if isinstance(parts[name], type) else _values_of(parts[name])
            for option, (annotation, default) in _options_of(kind).items():
                is_dotted = len(parts) > 1 or option in _LEARNER
                key = f"{self._label(name)}.{option}" if is_dotted else option
                self.parameters[key], self._owners[key] = (annotation, default), (name, option)
                if option in instance_options:
                    options = {key: instance_options[option]} | options
        self.options = {self._full_name(key): value for key, value in options.items()}
        if options.get("network") is not None:
            require_known(options["network"])

        adapts = any(overrides(kind, "adapted_networks") for kind in self._kinds.values())
        self.methods = SimpleNamespace(state_dict=True, load_state_dict=True)
        if adapts and PerTask not in self._kinds.values():
            self.methods.adapted = True

    def _label(self, name: str) -> str:
        """Return "Clip" for "my_method.py:Clip", unless another part is also called Clip."""
        short = {each: each.rpartition(":")[2].rpartition(".")[2] for each in self._kinds}
        return short[name] if [*short.values()].count(short[name]) == 1 else name

    def _full_name(self, key: str) -> str:
        """Return an option's full name. The user may omit the part if only one has the option."""
        part, _, option = key.rpartition(".")
        if key in self.parameters:
            return key
        fitting = [
            known
            for known, (name, own) in self._owners.items()
            if own == option
            and _normalised(part) in ("", _normalised(name), _normalised(self._label(name)))
        ]
        if len(fitting) > 1:
            raise InputError(f"Several parts have the option {key}. Write {' or '.join(fitting)}.")
        return fitting[0] if fitting else key

    def __call__(self, spec: Spec, seed: int, **options: Any) -> Any:
        """Return a new learner with new instances of the mechanisms."""
        own: dict[str, dict[str, Any]] = {name: {} for name in self._kinds}
        for key in options.keys() & self._owners:
            name, option = self._owners[key]
            own[name][option] = options[key]
        mechanisms = {self._label(name): kind(**own[name]) for name, kind in self._kinds.items()}
        shared = {key: value for key, value in options.items() if key not in self._owners}
        make = partial(Learner, spec, seed, mechanisms=mechanisms, **shared)
        return PerTaskLearner(spec, make) if PerTask in self._kinds.values() else make()
