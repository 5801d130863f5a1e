"""Registering scenario ids, including the built-in ones, and making scenarios from them."""

import importlib
import re
import sys
from collections.abc import Mapping
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal

import gymnasium

from seqbench import catalogue
from seqbench.agent import Reference
from seqbench.catalogue import Registration, registrations
from seqbench.data.source import Source
from seqbench.data.sources import SOURCES
from seqbench.engine.scenario import Scenario, configured
from seqbench.errors import InputError, require_known, unknown
from seqbench.family import Family, Measure
from seqbench.notices import log
from seqbench.options import Options

GROUP = "seqbench.scenarios"
_ID = re.compile(r"[A-Za-z]\w*(?:-\w+)*-v(0|[1-9]\d{0,3})", re.ASCII)
_LONGEST_ID = 80

_ours: set[str] = set()


def register(
    scenario_id: str,
    family: Family,
    source: Source | str,
    *,
    defaults: Mapping[str, Any] | None = None,
    reference: Reference = Reference(),  # noqa: B008
    size: Literal["small", "paper"] = "small",
    title: str = "",
    about: str = "",
    superseded: str = "",
) -> None:
    """Register a scenario id, so that `make`, the commands and Gymnasium can use it.

    Args:
        scenario_id: Words joined by hyphens and ending in a version, such as
            "Pairs-MNIST-Small-v0". An id with its default options is a fixed benchmark, so register
            a new version after any change.
        family: The protocol and its metrics.
        source: The data, as a `Source` or as the name of a built-in one such as "CIFAR10".
        defaults: This id's default values for the options of the family and of the source.
        reference: The network and the optimiser that the built-in baselines use on this id.
        size: The size of the scenario, which agents see as `spec.size`.
        title: A plain name for the scenario's leaderboard. By default it is the id.
        about: A sentence for the leaderboard that says what this scenario measures.
        superseded: If another id is now a better choice, a sentence that says why. The scenario's
            leaderboard then moves to the page of retired boards.

    Raises:
        InputError: If an argument is invalid, or if another package has registered the id or the
            family's name.
    """
    match = _ID.fullmatch(scenario_id) if isinstance(scenario_id, str) else None
    if not match or len(scenario_id) > _LONGEST_ID:
        raise InputError(
            f"{scenario_id!r:.100} cannot be a scenario's id. Use up to {_LONGEST_ID} letters, "
            "digits and hyphens, ending in a version, as in Pairs-MNIST-Small-v0."
        )
    _require_family(family)
    if not isinstance(source, Source):
        require_known("source", source, SOURCES)
        source = SOURCES[source]
    require_known("size", size, ("small", "paper"))
    if not isinstance(reference, Reference) or not isinstance(defaults, Mapping | None):
        raise InputError("reference must be a seqbench.Reference, and defaults a dict.")

    package = _package(type(family))
    new = Registration(
        scenario_id,
        int(match[1]),
        family,
        source,
        dict(defaults or {}),
        reference,
        size,
        package,
        str(about),
        str(superseded),
        str(title) or scenario_id,
    )
    configured(new, {})
    # A notebook's cell, or an edited file, may register the same things again.
    old = catalogue.IDS.get(scenario_id)
    if old and (scenario_id in _ours or old.package != package):
        raise InputError(f"{scenario_id} is registered already. Choose another id or version.")
    for other in catalogue.IDS.values():
        if other.family.name == family.name and other.package != package:
            owner = other.package or "seqbench"
            raise InputError(f"{owner} has a family named {family.name!r}. Choose another name.")
    catalogue.IDS[scenario_id] = new
    if (name := f"seqbench/{scenario_id}") not in gymnasium.registry:
        maker = "seqbench.adapters.environments:make_env"
        gymnasium.register(name, maker, kwargs={"scenario": scenario_id})


def _require_family(family: Any) -> None:
    if not isinstance(family, Family):
        raise InputError(
            f"family must be an instance of a subclass of seqbench.Family, not {family!r:.80}."
        )
    kind = type(family).__name__
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", str(getattr(family, "name", ""))):
        raise InputError(f'{kind} needs a name in lower case, such as name = "pairs".')
    if not (isinstance(family.options, type) and issubclass(family.options, Options)):
        raise InputError(f"{kind}.options must be a subclass of seqbench.Options.")
    measures: Any = family.measures
    if not (isinstance(measures, tuple | list) and {*map(type, measures)} == {Measure}):
        raise InputError(
            f"{kind}.measures must be a tuple of seqbench.Measure, with the main metric first."
        )
    for name in (*(family.control or ()), *(family.open_track or ())):
        require_known(f"option of {kind}:", name, family.options.model_fields)


def _package(kind: type) -> str | None:
    """Return the package or file that must be imported to score the family's records."""
    top = kind.__module__.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    if top == "seqbench":
        return None
    return Path(file).stem if file and top.startswith("_") else top  # as `__main__` does


def load_plugins() -> None:
    """Let installed packages register their ids. A plugin that fails is logged and skipped."""
    _ours.update(catalogue.IDS)
    for point in entry_points(group=GROUP):
        if point.module in sys.modules:  # the plugin is itself importing seqbench, so load it later
            catalogue.PENDING.append(partial(_load_plugin, point))
        else:
            _load_plugin(point)


def _load_plugin(point: EntryPoint) -> None:
    try:
        importlib.import_module(point.module)
        if point.attr:
            point.load()()
    except Exception as error:
        log.warning("The scenarios of %s could not be registered: %r", point.value, error)


def scenario_ids() -> list[str]:
    """Return the ids of all registered scenarios."""
    return list(registrations())


def make(scenario_id: str, /, **options: Any) -> Scenario:
    """Return the scenario with this id.

    The options are checked at once, but the data is loaded only when it is first used.

    Args:
        scenario_id: One of `scenario_ids()`.
        **options: Values that replace the id's defaults. `seqbench list ID` shows the options.

    Raises:
        InputError: If the id or an option is unknown, or if an option's value is invalid.
    """
    known = registrations().get(str(scenario_id).removeprefix("seqbench/"))
    if known is None:
        advice = (
            "`seqbench list` shows all scenarios. To add those that a file registers, use "
            "--import FILE.py."
        )
        raise unknown("scenario", scenario_id, registrations(), advice)
    return configured(known, options)


def as_scenario(scenario: Scenario | str) -> Scenario:
    """Return the scenario itself, or make it if an id is given."""
    return scenario if isinstance(scenario, Scenario) else make(scenario)
