"""The scenario ids and their frozen defaults. Changing what an id produces needs a new version."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from seqbench.data.severity import Severity
from seqbench.features import DIMENSIONS
from seqbench.records.record import Family
from seqbench.scenarios import options

RENDERED_SETS = ("Textures", "Shapes")
PUBLIC_SETS = ("MNIST", "FashionMNIST", "CIFAR10", "SVHN")
OWN_SET = "Custom"


@dataclass(frozen=True)
class Entry:
    family: Family
    subject: str  # the dimension of the tasks, or the transformation of the path
    data: str
    size: Literal["small", "paper"]
    options: type[options.Options]
    defaults: dict[str, Any]  # those that differ from the class's

    @property
    def id(self) -> str:
        data = f"-{self.data}" if self.family == "path" else ""
        return f"{self.family.title()}-{self.subject}{data}-{self.size.title()}-v0"


_SCENES = {
    "width": 160,
    "height": 120,
    "train_size": 45_000,
    "validation_size": 5_000,
    "test_size": 5_000,
    "epoch_size": 45_000,
    "batch_size": 1_500,
}
_CRITERION = _SCENES | {"max_epochs": 1_000, "support_size": 5_000}
_SMALL_PATH = {"batch_size": 64, "train_size": 1_500, "validation_size": 500, "test_size": 1_000}
_PAPER_PATH = {
    "batch_size": 128,
    "epochs": 100,
    "train_size": 45_000,
    "validation_size": 5_000,
    "test_size": 10_000,
}
_WHOLE_SET = {"train_size": 10**8, "test_size": 10**8}  # of data not rendered, sizes are caps


def _entries() -> Iterator[Entry]:
    def both(
        family: Family,
        subject: str,
        data: str,
        kind: type[options.Options],
        small: dict[str, Any],
        paper: dict[str, Any],
    ) -> tuple[Entry, Entry]:
        return (
            Entry(family, subject, data, "small", kind, small),
            Entry(family, subject, data, "paper", kind, paper),
        )

    for subject in (*DIMENSIONS, "Mixed"):
        paper = _CRITERION | {"fixed_budget": 22_500, "probe_step": 1_500}
        yield from both("mastery", subject, "Scenes", options.MasteryOptions, {}, paper)
    for subject in (*DIMENSIONS, "Mixed"):
        small = {"epochs": 5 if subject == "Color" else 15}
        yield from both("retention", subject, "Scenes", options.RetentionOptions, small, _SCENES)
    for subject in (*DIMENSIONS, "All"):
        small, paper = {"epoch_size": 1_000, "max_epochs": 500}, _CRITERION | {"epoch_size": 22_500}
        if subject == "All":
            small = {"epoch_size": 4_000, "max_epochs": 250}
        yield from both("simultaneous", subject, "Scenes", options.CriterionOptions, small, paper)
    for transformation, data in product(Severity._fields, (*RENDERED_SETS, *PUBLIC_SETS, OWN_SET)):
        kind: type[options.Options] = options.PathOptions
        small, paper = _SMALL_PATH, _PAPER_PATH
        if data not in RENDERED_SETS:
            kind = options.OwnPathOptions if data == OWN_SET else options.PublicPathOptions
            small, paper = small | {"train_size": 3_000, "epochs": 15}, paper | _WHOLE_SET
        yield from both("path", transformation.title(), data, kind, small, paper)


REGISTRY = {entry.id: entry for entry in _entries()}


def scenario_ids() -> list[str]:
    """Every id that `make` knows."""
    return list(REGISTRY)
