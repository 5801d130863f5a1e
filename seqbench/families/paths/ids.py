"""The ids of the graded paths. Changing what one produces needs a new version."""

from dataclasses import replace
from itertools import product
from typing import Any, Literal

from seqbench.agent import Reference
from seqbench.data.source import Source
from seqbench.data.sources import PUBLIC_SETS, RENDERED_SETS, SOURCES, in_words, own, public
from seqbench.families.paths.family import Paths
from seqbench.families.paths.severity import TRANSFORMATIONS
from seqbench.registry import register

Size = Literal["small", "paper"]

_SMALL = {"batch_size": 64, "train_size": 1_500, "validation_size": 500, "test_size": 1_000}
_PAPER = {
    "batch_size": 128,
    "epochs": 100,
    "train_size": 45_000,
    "validation_size": 5_000,
    "test_size": 10_000,
}
_RENDERED_V0 = {"small": _SMALL, "paper": _PAPER}
_OTHER_V0 = {  # for data that is not rendered, the sizes are upper limits
    "small": _SMALL | {"train_size": 3_000, "epochs": 15},
    "paper": _PAPER | {"train_size": 10**8, "test_size": 10**8},
}
_ADAM = Reference(lr=1e-3, schedule="cosine", restart=True)
_V0: dict[Size, Reference] = {
    "small": replace(_ADAM, network="resnet-small", state_bytes=939_647),
    "paper": replace(_ADAM, network="resnet-18", state_bytes=134_126_784),
}
_GREY_STATE = {"small": 936_191, "paper": 134_112_960}
_V1 = {"batch_size": 64, "train_size": 10_000, "validation_size": 1_000, "test_size": 2_000}
_V1 |= {"epochs": 6, "degraded_epochs": 20}
_SGD = Reference("resnet-small", "sgd", 0.02, 5e-4, schedule="cosine", restart=True)

_ABOUT = "The test loss on clean images, after pretraining on degraded ones."
_SUPERSEDED = (
    "Its default learning rate is so low that plain training with a higher one beats the other "
    "methods. Use v1."
)
_BLURRED_TEXTURES = "Path-Blur-Textures-Small-v1"
_SATURATED = (
    "It is fine for a first run, but too easy for a ranking: every tuned method gets more than 99% "
    "right. To compare methods, use blur on CIFAR-10."
)


def _described(kind: str, data: str, superseded: str = "") -> dict[str, Any]:
    title = f"Fading {kind} on {in_words(data)}"
    return {"title": title, "about": _ABOUT, "superseded": superseded}


def register_ids() -> None:
    """Register an id for each transformation, data set and size."""
    first: dict[str, Source] = {name: SOURCES[name] for name in RENDERED_SETS}
    first |= {name: public(name, by_content=False) for name in PUBLIC_SETS if name != "CIFAR100"}
    first["Custom"] = own(by_content=False)
    for kind, (data, source), (size, reference) in product(
        TRANSFORMATIONS, first.items(), _V0.items()
    ):
        if data.endswith("MNIST"):
            reference = replace(reference, state_bytes=_GREY_STATE[size])
        defaults = (_RENDERED_V0 if data in RENDERED_SETS else _OTHER_V0)[size]
        name = f"Path-{kind.title()}-{data}-{size.title()}-v0"
        descriptions = _described(kind, data, _SUPERSEDED if size == "small" else "")
        family = Paths(kind, with_temperatures=False)
        register(
            name, family, source, defaults=defaults, reference=reference, size=size, **descriptions
        )

    paper = replace(_V0["paper"], state_bytes=None)
    for kind in TRANSFORMATIONS:
        name, defaults = f"Path-{kind.title()}-CIFAR100-Paper-v0", _OTHER_V0["paper"]
        register(
            name,
            Paths(kind),
            "CIFAR100",
            defaults=defaults,
            reference=paper,
            size="paper",
            **_described(kind, "CIFAR100"),
        )
    for kind, data in product(TRANSFORMATIONS, (*RENDERED_SETS, *PUBLIC_SETS, "Custom")):
        name = f"Path-{kind.title()}-{data}-Small-v1"
        descriptions = _described(kind, data, _SATURATED if name == _BLURRED_TEXTURES else "")
        register(name, Paths(kind), data, defaults=_V1, reference=_SGD, **descriptions)
