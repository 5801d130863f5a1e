"""The two papers' claims on the v1 ids. Fixed before any run of those on seeds 0 to 9.

The numbers of seeds follow from the spread in docs/calibration.md, and are never extended.
"""

from operator import itemgetter

from benchmarks.claims.v0 import early_against_late, gap_change, newest, trend
from benchmarks.verdicts import Expected, Score, Statistic
from seqbench.data.scenes.features import DIMENSIONS

SLOPE, RATIO, LOSS = (-0.05, 0.05), (1 / 1.1, 1.1), (-0.02, 0.02)  # what is negligible
FALLS = Expected(high=0, negligible=SLOPE)
FEWER, MORE = Expected(high=1, negligible=RATIO), Expected(low=1, negligible=RATIO)
LOWER, HIGHER = Expected(high=0, negligible=LOSS), Expected(low=0, negligible=LOSS)
SCRATCH, BIAS, FAST = "control=scratch", "bias-reset constant=0.3", "finetune clean_lr=0.2"
GREY = {"MNIST": "MNIST", "Fashion-MNIST": "FashionMNIST"}


def mastery(dimension: str = "Color", options: str = "", agent: str = "sequential") -> str:
    return f"Mastery-{dimension}-Small-v1 {options}".strip() + f", {agent}"


def path(options: str = "", agent: str = "finetune", data: str = "CIFAR10") -> str:
    return f"Path-Blur-{data}-Small-v1 {options}".strip() + f", {agent}"


def ratio(
    name: str,
    a: str,
    b: str,
    seeds: int,
    expected: Expected | None,
    decides: bool = True,
    key: str = "total_trials",
) -> Statistic:
    def trials(a: Score, b: Score) -> float:
        return a[key] / b[key]

    return Statistic(name, [[a, b]], trials, seeds, expected, geometric=True, decides=decides)


def later_slope(name: str, condition: str, seeds: int) -> Statistic:
    slope = itemgetter("facilitation_from_stage_2")
    return Statistic(f"slope from stage 2, {name}", [[condition]], slope, seeds, FALLS)


def loss(
    name: str, a: str, b: str, seeds: int, expected: Expected, decides: bool = True
) -> Statistic:
    def difference(a: Score, b: Score) -> float:
        return a["test_loss"] - b["test_loss"]

    return Statistic(name, [[a, b]], difference, seeds, expected, decides=decides)


ALL = [[mastery(dimension)] for dimension in DIMENSIONS]
MAML, META_TESTED = mastery(agent="maml"), mastery(options="meta_test=True", agent="maml")
MODULATED = {layer: mastery(agent=f"modulated layer={layer}") for layer in (1, 2, 3)}
MODULATED[4] = mastery(agent="modulated")

# fmt: off
STATISTICS = {
    "M1": [
        Statistic("slope", ALL, itemgetter("facilitation"), 10, FALLS),
        Statistic("slope from stage 2", ALL, itemgetter("facilitation_from_stage_2"), 10, FALLS),
        Statistic("last stage / first", ALL, itemgetter("last_over_first"), 10, FEWER, True),
    ],
    "M2": [
        Statistic("slope minus the floor's", ALL, itemgetter("savings_beyond_floor"), 10, FALLS),
    ],
    "M3": [
        Statistic("stage 2 / stage 1", ALL, lambda s: newest(s)[1] / newest(s)[0], 10, MORE, True),
        Statistic("stage 2 / stage 3", ALL, lambda s: newest(s)[1] / newest(s)[2], 10, MORE, True),
    ],
    "M4": [
        Statistic("rise per stage", ALL, lambda s: trend(newest(s, "fixed_budget_accuracy")[1:]),
                  10, Expected(low=0, negligible=(-0.002, 0.002))),
    ],
    "M6": [
        *(ratio(f"trials, {each.lower()} / colour", mastery(each), mastery(), 10, MORE)
          for each in DIMENSIONS[1:]),
        *(later_slope(each.lower().replace("color", "colour"), mastery(each), 10)
          for each in DIMENSIONS),
    ],
    "M8": [
        *(ratio(f"trials / plain, layer {layer}", own, mastery(), 10 if layer == 4 else 5, FEWER)
          for layer, own in MODULATED.items()),
        Statistic("layer 4's ratio in stages 2–4 / in 8–10", [[MODULATED[4], mastery()]],
                  early_against_late, 10, FEWER, True),
    ],
    "M9": [
        later_slope("not meta-tested", MAML, 6),
        later_slope("meta-tested", META_TESTED, 6),
        ratio("trials, meta-tested / not", META_TESTED, MAML, 6, FEWER),
    ],
    "M10": [
        ratio(f"trials, sequential / simultaneous, {each.lower().replace('color', 'colour')}",
              mastery(each), f"Simultaneous-{each}-Small-v1, simultaneous", 5, FEWER,
              decides=each != "Shape")
        for each in DIMENSIONS
    ],
    "P1": [
        loss("gap", path(), path(SCRATCH), 5, HIGHER),
        *(loss(f"gap, {name}", path(data=data), path(SCRATCH, data=data), 5, HIGHER, False)
          for name, data in GREY.items()),
    ],
    "P2": [
        loss("loss, clean rate 0.2 minus 0.02", path(agent=FAST), path(), 5, LOWER),
        Statistic("gap, clean rate 0.2 minus 0.02",
                  [[path(each, agent) for agent in (FAST, "finetune") for each in ("", SCRATCH)]],
                  gap_change, 5, LOWER),
    ],
    "P3": [
        loss("loss, 5 steps minus 2, in the same time", path("steps=5"), path(), 8, LOWER),
        loss("3 steps minus 2, as long on the worst blur", path("full_budget=True steps=3"), path(),
             8, LOWER),
        loss("5 steps minus their first alone", path("steps=5"), path("degraded_epochs=5"), 8,
             LOWER, False),
    ],
    "P5": [
        loss("loss, biases + 0.3 minus none", path(agent=BIAS), path(), 5, LOWER),
        *(loss(f"biases + 0.3 minus none, {name}", path("", BIAS, data), path(data=data), 5,
               LOWER, False)
          for name, data in GREY.items()),
    ],
}
# fmt: on
