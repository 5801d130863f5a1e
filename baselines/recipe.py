"""An agent from the names of its parts: their options, and the learner that they make."""

import inspect
import logging
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from seqbench import InputError, Reference, Spec
from seqbench_baselines import networks
from seqbench_baselines.learner import Learner
from seqbench_baselines.mechanism import as_dataclass
from seqbench_baselines.per_task import PerTaskLearner
from seqbench_baselines.presets import PerTask
from seqbench_baselines.released import RELEASED, ReleasedLearner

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


def _plain(name: str) -> str:
    return re.sub(r"[-_]", "", name).lower()


_LEARNER = _parameters(Learner, skip=("spec", "seed", "mechanisms"))


class Recipe:
    """A lone part's options go by their own names, and a combination's as part.option."""

    def __init__(
        self, parts: dict[str, Any], reference: Reference | None, options: dict[str, Any]
    ) -> None:
        self._kinds = {n: p if isinstance(p, type) else type(p) for n, p in parts.items()}
        [first, *others] = self._kinds.values()
        keeps = reference is None or reference.released_rules
        is_bare = not others and options.get("network") is None
        self._released = RELEASED.get(first) if keeps and is_bare else None
        if self._released:
            self._kinds = dict.fromkeys(parts, self._released.mechanism or first)

        self.parameters: Parameters = dict(_LEARNER)
        defaults = dict(self._released.defaults) if self._released else {}
        if options.get("lr") is not None:  # they would override it
            defaults = {key: value for key, value in defaults.items() if not key.endswith("_lr")}
        self._owners: dict[str, tuple[str, str]] = {}
        for name, kind in self._kinds.items():
            for option, (annotation, default) in _options_of(kind).items():
                is_dotted = others or option in _LEARNER
                key = f"{self._label(name)}.{option}" if is_dotted else option
                self.parameters[key], self._owners[key] = (annotation, default), (name, option)
                if not isinstance(parts[name], type):  # an instance brings its values
                    options = {key: getattr(parts[name], option, default)} | options
        self.parameters |= {key: (_LEARNER[key][0], value) for key, value in defaults.items()}
        self._defaults = defaults
        self.options = {self._spelled(key): value for key, value in options.items()}
        if options.get("network") is not None:
            networks.require_known(options["network"])

        adapts = any(hasattr(kind, "adapted") for kind in self._kinds.values())
        self.methods = SimpleNamespace(state_dict=True, load_state_dict=True)
        if adapts and PerTask not in self._kinds.values():
            self.methods.adapted = True
        self._has_warned = False

    def _label(self, name: str) -> str:
        """Of my_method.py:Clip it is Clip, unless another part has that name too."""
        short = {each: each.rpartition(":")[2].rpartition(".")[2] for each in self._kinds}
        return short[name] if [*short.values()].count(short[name]) == 1 else name

    def _spelled(self, key: str) -> str:
        """A part's name may be left out where only one part has the option."""
        part, _, option = key.rpartition(".")
        if key in self.parameters:
            return key
        fitting = [
            known
            for known, (name, own) in self._owners.items()
            if own == option and _plain(part) in ("", _plain(name), _plain(self._label(name)))
        ]
        if fitting[1:]:
            raise InputError(f"Several parts have the option {key}. Write {' or '.join(fitting)}.")
        return fitting[0] if fitting else key

    def __call__(self, spec: Spec, seed: int, **options: Any) -> Any:
        own: dict[str, dict[str, Any]] = {name: {} for name in self._kinds}
        for key in options.keys() & self._owners:
            name, option = self._owners[key]
            own[name][option] = options[key]
        mechanisms = [kind(**own[name]) for name, kind in self._kinds.items()]
        for name, each in zip(self._kinds, mechanisms, strict=True):
            each._label = self._label(name)
        shared: Mapping[str, Any] = {k: v for k, v in options.items() if k not in self._owners}
        make = partial(Learner, spec, seed, mechanisms=mechanisms, **shared)
        if self._released:
            home = self._released.references[spec.size]
            self._warn_of_network(spec, home)
            spec, shared = replace(spec, reference=home), {**self._defaults, **shared}
            make = partial(ReleasedLearner, spec, seed, mechanisms=mechanisms, **shared)
        return PerTaskLearner(spec, make) if PerTask in self._kinds.values() else make()

    def _warn_of_network(self, spec: Spec, home: Reference) -> None:
        if spec.reference and spec.reference.network != home.network and not self._has_warned:
            logging.getLogger("seqbench").warning(
                "On this id %s brings its own network, %s, where the id's is %s. To compare "
                "methods, use the option network=reference or a later version of the id.",
                *(*self._kinds, home.network, spec.reference.network),
            )
            self._has_warned = True
