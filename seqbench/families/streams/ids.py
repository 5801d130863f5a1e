"""The ids with their frozen defaults. Changing what one produces needs a new version."""

from dataclasses import replace
from typing import Any

from seqbench.agent import Reference
from seqbench.data.sources import PUBLIC_SETS, RENDERED_SETS
from seqbench.families.streams import kinds
from seqbench.families.streams.family import ShortStream, Stream
from seqbench.families.streams.options import PatternOptions, WarmStartOptions
from seqbench.registry import register

Version = tuple[dict[str, Any], Reference]  # the defaults and the reference learner of a size

_PATTERNS = {"train_size": 10_000, "validation_size": 200, "test_size": 200, "batch_size": 32}
_PATTERNS |= {"trials": 2_048}
_PUBLISHED = {"validation_size": 200, "test_size": 1_000, "batch_size": 16}
_SHORT = {"train_size": 10_000, "validation_size": 1_000, "test_size": 2_000, "batch_size": 64}
_WHOLE = {"train_size": 45_000, "validation_size": 5_000, "test_size": 10_000, "batch_size": 128}
_MLP = Reference("mlp", lr=1e-3)
_SLOW_MLP = replace(_MLP, lr=1e-4)
_RESNET = Reference("resnet-small", lr=1e-3, restart=True)
_RESNET_18 = replace(_RESNET, network="resnet-18")
_ABOUT = {
    "Novel": "The online accuracy on ever new patterns, with known boundaries and new outputs.",
    "Unannounced": "The online accuracy on ever new patterns, with no word of when they change.",
    "Permuted": "The online accuracy while the pixels' order keeps changing without notice.",
    "RandomLabel": "The online accuracy while the same images keep getting new random labels.",
    "WarmStart": "The final test accuracy after training on half of the data, then on all.",
    "Split": "The final test accuracy on all classes, which came a few at a time.",
}


def _both(kind: str, data: str, family: Stream, small: Version, paper: Version) -> None:
    source = "Solids" if data == "Patterns" else data
    sizes: dict[Any, Version] = {"small": small, "paper": paper}
    for size, (defaults, reference) in sizes.items():
        register(
            *(f"Stream-{kind}-{data}-{size.title()}-v0", family, source),
            defaults=defaults,
            reference=reference,
            size=size,
            about=_ABOUT[kind],
        )


def register_ids() -> None:
    novel = Stream(
        kinds.new_patterns, own_outputs=True, n_classes="patterns", options=PatternOptions
    )
    heads = Reference("convnet-heads", lr=3e-3)
    small, paper = _PATTERNS | {"tasks": 100}, _PATTERNS | {"tasks": 2_000}
    _both("Novel", "Patterns", novel, (small, heads), (paper, heads))
    hidden, shared = (
        replace(novel, own_outputs=False, announced=False),
        replace(heads, network="convnet"),
    )
    vary = {"vary": 0.5}
    four = vary | {"patterns": 4, "trials": 2_560}  # of ten, a fresh network learns too little
    _both("Unannounced", "Patterns", hidden, (small | four, shared), (paper | four, shared))

    for data in (*RENDERED_SETS, *PUBLIC_SETS, "Custom"):
        _both(
            *("Permuted", data, Stream(kinds.permuted, announced=False)),
            small=(_PUBLISHED | vary | {"tasks": 150, "train_size": 5_000, "test_size": 200}, _MLP),
            paper=(_PUBLISHED | {"tasks": 500, "train_size": 10_000}, _MLP),
        )
        _both(
            *(
                "RandomLabel",
                data,
                Stream(kinds.random_labels, announced=False, permits_memory=False),
            ),
            small=(_PUBLISHED | vary | {"tasks": 30, "train_size": 300, "epochs": 100}, _MLP),
            paper=(_PUBLISHED | {"tasks": 50, "train_size": 1_200, "epochs": 400}, _SLOW_MLP),
        )
        _both(
            *("WarmStart", data, ShortStream(kinds.warm_start, options=WarmStartOptions)),
            small=(_SHORT | {"tasks": 2, "epochs": 10}, _RESNET),
            paper=(_WHOLE | {"tasks": 2, "epochs": 350}, _RESNET_18),
        )
        tasks = 10 if data == "CIFAR100" else 5
        _both(
            *("Split", data, ShortStream(kinds.split_classes)),
            small=(_SHORT | {"tasks": tasks, "epochs": 5}, _RESNET),
            paper=(_WHOLE | {"tasks": tasks, "epochs": 50}, _RESNET_18),
        )
