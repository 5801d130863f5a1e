"""The statistics that test the claims of the mastery and paths papers on the v1 scenarios.

They were fixed before any run of those scenarios on seeds 0 to 9.

The numbers of seeds follow from the spread in docs/calibration.md, and are never extended.
"""

from operator import itemgetter

from benchmarks.claims.v0 import (
    ACCURACY_RISE,
    GAP,
    LATER_SLOPE,
    META_TESTING,
    MODULATION,
    MODULATION_EARLY,
    RELEARNING_SLOPE,
    SECOND_OVER_FIRST,
    SECOND_OVER_THIRD,
    SEQUENCE,
    WHOLE_SLOPE,
    early_against_late,
    gap_change,
    newest,
    plural,
    trend,
)
from benchmarks.verdicts import Expected, Score, Statistic
from seqbench.data.scenes.features import DIMENSIONS

SLOPE, RATIO, LOSS = (-0.05, 0.05), (1 / 1.1, 1.1), (-0.02, 0.02)  # what is negligible
FALLS = Expected(high=0, negligible=SLOPE)
FEWER, MORE = Expected(high=1, negligible=RATIO), Expected(low=1, negligible=RATIO)
LOWER, HIGHER = Expected(high=0, negligible=LOSS), Expected(low=0, negligible=LOSS)
SCRATCH, BIAS, FAST = "control=scratch", "bias-reset constant=0.3", "finetune clean_lr=0.2"
RAISED_BIASES = "Change in the test loss when 0.3 is added to the biases before the clean images"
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
    return Statistic(f"{LATER_SLOPE}, {name}", [[condition]], slope, seeds, FALLS)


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
        Statistic(WHOLE_SLOPE, ALL, itemgetter("facilitation"), 10, FALLS),
        Statistic(LATER_SLOPE, ALL, itemgetter("facilitation_from_stage_2"), 10, FALLS),
        Statistic("Trials for the last task, divided by those for the first", ALL,
                  itemgetter("last_over_first"), 10, FEWER, True),
    ],
    "M2": [
        Statistic(RELEARNING_SLOPE, ALL, itemgetter("savings_beyond_floor"), 10, FALLS),
    ],
    "M3": [
        Statistic(SECOND_OVER_FIRST, ALL, lambda s: newest(s)[1] / newest(s)[0], 10, MORE, True),
        Statistic(SECOND_OVER_THIRD, ALL, lambda s: newest(s)[1] / newest(s)[2], 10, MORE, True),
    ],
    "M4": [
        Statistic(ACCURACY_RISE, ALL, lambda s: trend(newest(s, "fixed_budget_accuracy")[1:]),
                  10, Expected(low=0, negligible=(-0.002, 0.002))),
    ],
    "M6": [
        *(ratio(f"Total trials for the {each.lower()}s, divided by those for the colours",
                mastery(each), mastery(), 10, MORE)
          for each in DIMENSIONS[1:]),
        *(later_slope(f"for the {plural(each)}", mastery(each), 10) for each in DIMENSIONS),
    ],
    "M8": [
        *(ratio(MODULATION.format(layer), own, mastery(), 10 if layer == 4 else 5, FEWER)
          for layer, own in MODULATED.items()),
        Statistic(MODULATION_EARLY, [[MODULATED[4], mastery()]], early_against_late, 10, FEWER,
                  True),
    ],
    "M9": [
        later_slope("for MAML without meta-testing", MAML, 6),
        later_slope("for MAML with meta-testing", META_TESTED, 6),
        ratio(META_TESTING, META_TESTED, MAML, 6, FEWER),
    ],
    "M10": [
        ratio(SEQUENCE.format(plural(each)), mastery(each),
              f"Simultaneous-{each}-Small-v1, simultaneous", 5, FEWER, decides=each != "Shape")
        for each in DIMENSIONS
    ],
    "P1": [
        loss(GAP, path(), path(SCRATCH), 5, HIGHER),
        *(loss(f"{GAP}, on {name}", path(data=data), path(SCRATCH, data=data), 5, HIGHER, False)
          for name, data in GREY.items()),
    ],
    "P2": [
        loss("Change in the test loss when the learning rate for the clean images is 0.2 and not "
             "0.02", path(agent=FAST), path(), 5, LOWER),
        Statistic("Change in the gap to training from scratch when both use that higher "
                  "learning rate",
                  [[path(each, agent) for agent in (FAST, "finetune") for each in ("", SCRATCH)]],
                  gap_change, 5, LOWER),
    ],
    "P3": [
        loss("Change in the test loss when the path has 5 steps and not 2, with the same total "
             "training", path("steps=5"), path(), 8, LOWER),
        loss("Change in the test loss when the path has 3 steps and not 2, with the same time on "
             "the strongest blur", path("full_budget=True steps=3"), path(), 8, LOWER),
        loss("Test loss of the path with 5 steps, minus that of jumping to clean images after its "
             "first step", path("steps=5"), path("degraded_epochs=5"), 8, LOWER, False),
    ],
    "P5": [
        loss(RAISED_BIASES, path(agent=BIAS), path(), 5, LOWER),
        *(loss(f"{RAISED_BIASES}, on {name}", path("", BIAS, data), path(data=data), 5,
               LOWER, False)
          for name, data in GREY.items()),
    ],
}
# fmt: on
