"""The mastery, retention and simultaneous ids. Changing what one produces needs a new version."""

from dataclasses import replace
from typing import Any, Literal

from seqbench.agent import Reference
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.families.mastery.family import Mastery, OwnMastery, Retention, Simultaneous
from seqbench.registry import register

Size = Literal["small", "paper"]

_PAPER = {
    "width": 160,
    "height": 120,
    "train_size": 45_000,
    "validation_size": 5_000,
    "test_size": 5_000,
    "epoch_size": 45_000,
    "batch_size": 1_500,
}
_PAPER_CRITERION = _PAPER | {"max_epochs": 1_000, "support_size": 5_000}
_SMALL_V1 = {"batch_size": 500}
_SMALL_V2 = {"batch_size": 100, "train_size": 48_000, "variation": 1}
_OWN = {"batch_size": 250, "epoch_size": 4_000, "validation_size": 2_000, "test_size": 4_000}

_ADAM = Reference(weight_decay=1e-4)
_LEARNER_V0 = replace(_ADAM, network="mastery-small-v0", lr=1e-3, state_bytes=1_636_889)
_LEARNER_V1 = replace(_ADAM, network="mastery-small-v1", lr=2e-3)
_PAPER_LEARNER = replace(_ADAM, network="mastery-paper", lr=5e-4, state_bytes=37_749_067)

_ABOUT = {
    "mastery": "The trials that it takes to master ten visual tasks, added one at a time.",
    "simultaneous": "The trials that it takes to master visual tasks that all come at once.",
    "retention": "The accuracy on ten visual tasks after each was trained once, in turn.",
}
_WHY_NOT_STILL_SCENES = (
    "Its objects and camera never rotate, whereas those of Davidson and Mozer (2020) do. Use v2."
)
_WHY_NOT_SMALL_V0 = {
    "mastery": (
        "Its network gets the task as a one-hot vector whose nonzero entry is 10, and not 1 as in "
        "the paper. That hides the speed-up from task to task. Use v2."
    ),
    "simultaneous": "It has the network of mastery's Small v0, which is superseded too. Use v2.",
    "retention": (
        "A separate network for each task scores best here, so it does not test continual "
        "learning. Use a Stream-Split scenario."
    ),
}
_TITLES = {
    "mastery": "Mastering {} in turn",
    "simultaneous": "Mastering {} all at once",
    "retention": "Remembering {}",
}
_TASKS = {"Color": "ten colours", "Shape": "ten shapes", "Texture": "ten textures"}
_TASKS |= {"Mixed": "ten mixed tasks", "All": "thirty tasks"}


def _register(
    family: Mastery | Retention | Simultaneous,
    size: Size,
    version: int,
    defaults: dict[str, Any],
    reference: Reference,
    superseded: str = "",
) -> None:
    register(
        f"{family.name.title()}-{family.dimension}-{size.title()}-v{version}",
        family,
        "Scenes",
        defaults=defaults,
        reference=reference,
        size=size,
        title=_TITLES[family.name].format(_TASKS[family.dimension]),
        about=_ABOUT[family.name],
        superseded=superseded,
    )


def _register_versions(
    family: Mastery | Retention | Simultaneous,
    small_v0: dict[str, Any],
    small: dict[str, Any],
    paper: dict[str, Any],
) -> None:
    """Register all of a family's ids. The scenes vary in v2, and only Small ids have a v1."""
    _register(family, "small", 0, small_v0, _LEARNER_V0, _WHY_NOT_SMALL_V0[family.name])
    _register(family, "paper", 0, paper, _PAPER_LEARNER, _WHY_NOT_STILL_SCENES)
    if not isinstance(family, Retention):
        _register(family, "small", 1, small | _SMALL_V1, _LEARNER_V1, _WHY_NOT_STILL_SCENES)
    _register(family, "small", 2, small | _SMALL_V2, _LEARNER_V1)
    _register(family, "paper", 2, paper | {"variation": 1}, _PAPER_LEARNER)


def register_ids() -> None:
    """Register the ids of the three families."""
    for dimension in (*DIMENSIONS, "Mixed"):
        _register_versions(
            Mastery(dimension),
            small_v0={},
            small={"epoch_size": 4_000, "fixed_budget": 2_000, "probe_step": 500},
            paper=_PAPER_CRITERION | {"fixed_budget": 22_500, "probe_step": 1_500},
        )
    for dimension in (*DIMENSIONS, "Mixed"):
        is_easy = dimension == "Color"
        _register_versions(
            Retention(dimension),
            small_v0={"epochs": 5 if is_easy else 15},
            small={"epochs": 5 if is_easy else 25},
            paper=_PAPER,
        )
    for dimension in (*DIMENSIONS, "All"):
        thirty = {"epoch_size": 4_000, "max_epochs": 250} if dimension == "All" else {}
        _register_versions(
            Simultaneous(dimension),
            small_v0=thirty or {"epoch_size": 1_000, "max_epochs": 500},
            small=thirty or {"epoch_size": 2_000, "max_epochs": 500},
            paper=_PAPER_CRITERION | {"epoch_size": 22_500},
        )
    own = OwnMastery()
    register("Mastery-Custom-Small-v1", own, "Attributes", defaults=_OWN, reference=_LEARNER_V1)
