"""The mastery, retention and simultaneous ids. Changing what one produces needs a new version."""

from dataclasses import replace
from typing import Any, Literal

from seqbench.agent import Reference
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.families.mastery.family import Mastery, OwnMastery, Retention, Simultaneous
from seqbench.registry import register

Size = Literal["small", "paper"]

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
_ADAM = Reference(weight_decay=1e-4)
_V0: dict[Size, Reference] = {
    "small": replace(_ADAM, network="mastery-small-v0", lr=1e-3, state_bytes=1_636_889),
    "paper": replace(_ADAM, network="mastery-paper", lr=5e-4, state_bytes=37_749_067),
}
_V1 = Reference("mastery-small-v1", lr=2e-3, weight_decay=1e-4)
_SMALL_V1 = {"batch_size": 500, "epoch_size": 4_000, "fixed_budget": 2_000, "probe_step": 500}
_SIMULTANEOUS_V1 = {"batch_size": 500, "epoch_size": 2_000, "max_epochs": 500}
_OWN = {"batch_size": 250, "epoch_size": 4_000, "validation_size": 2_000, "test_size": 4_000}

_ABOUT = {
    "mastery": "The trials that it takes to master ten visual tasks, added one at a time.",
    "simultaneous": "The trials that it takes to master visual tasks that all come at once.",
    "retention": "The accuracy on ten visual tasks after each was trained once, in turn.",
}
_TENFOLD = (
    "Its network gets the task as a one-hot vector that is ten times as large as the paper's, "
    "which hides the speed-up from task to task."
)
_SUPERSEDED = {
    "mastery": f"{_TENFOLD} Use v1.",
    "simultaneous": "It is the counterpart of mastery's v0. Use v1.",
    "retention": (
        "A separate network for each task scores best here, so it does not test continual "
        "learning. Use a Split stream."
    ),
}
_TITLES = {
    "mastery": "Mastering {} in turn",
    "simultaneous": "Mastering {} all at once",
    "retention": "Remembering {}",
}
_TASKS = {"Color": "ten colours", "Shape": "ten shapes", "Texture": "ten textures"}
_TASKS |= {"Mixed": "ten mixed tasks", "All": "thirty tasks"}


def _described(family: Mastery | Retention | Simultaneous) -> dict[str, Any]:
    title = _TITLES[family.name].format(_TASKS[family.dimension])
    return {"title": title, "about": _ABOUT[family.name]}


def register_ids() -> None:
    """Register the ids of the three families."""

    def register_both_sizes(
        family: Mastery | Retention | Simultaneous, **defaults: dict[str, Any]
    ) -> None:
        for size, reference in _V0.items():
            name = f"{family.name.title()}-{family.dimension}-{size.title()}-v0"
            register(
                name,
                family,
                "Scenes",
                defaults=defaults[size],
                reference=reference,
                size=size,
                superseded=_SUPERSEDED[family.name] if size == "small" else "",
                **_described(family),
            )

    for dimension in (*DIMENSIONS, "Mixed"):
        paper = _CRITERION | {"fixed_budget": 22_500, "probe_step": 1_500}
        register_both_sizes(Mastery(dimension), small={}, paper=paper)
    for dimension in (*DIMENSIONS, "Mixed"):
        epochs = 5 if dimension == "Color" else 15
        register_both_sizes(Retention(dimension), small={"epochs": epochs}, paper=_SCENES)
    paper = _CRITERION | {"epoch_size": 22_500}
    for dimension in DIMENSIONS:
        register_both_sizes(
            Simultaneous(dimension), small={"epoch_size": 1_000, "max_epochs": 500}, paper=paper
        )
    register_both_sizes(
        Simultaneous("All"), small={"epoch_size": 4_000, "max_epochs": 250}, paper=paper
    )
    for dimension in (*DIMENSIONS, "Mixed"):
        name, mastery = f"Mastery-{dimension}-Small-v1", Mastery(dimension)
        register(name, mastery, "Scenes", defaults=_SMALL_V1, reference=_V1, **_described(mastery))
    for dimension in (*DIMENSIONS, "All"):
        name, family = f"Simultaneous-{dimension}-Small-v1", Simultaneous(dimension)
        own = _SIMULTANEOUS_V1 | (
            {"epoch_size": 4_000, "max_epochs": 250} if dimension == "All" else {}
        )
        register(name, family, "Scenes", defaults=own, reference=_V1, **_described(family))
    register("Mastery-Custom-Small-v1", OwnMastery(), "Attributes", defaults=_OWN, reference=_V1)
