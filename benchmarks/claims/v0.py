"""The two papers' claims on the v0 ids. Fixed before any run of those on seeds 0 to 9."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from operator import itemgetter
from statistics import geometric_mean, linear_regression

from scipy.stats import spearmanr

from benchmarks.verdicts import Expected, Score, Statistic
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.metrics import log_log_slope

NEGATIVE, POSITIVE = Expected(high=0), Expected(low=0)
FEWER, MORE = Expected(high=1), Expected(low=1)
CURRICULA = ("ratio:1.25", "ratio:1.5", "power:1.14", "power:2")


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    published: str
    statistics: list[Statistic]


def mastery(dimension: str = "Color", options: str = "", agent: str = "sequential") -> str:
    return f"Mastery-{dimension}-Small-v0 {options}".strip() + f", {agent}"


def path(
    options: str = "", agent: str = "finetune", kind: str = "Blur", data: str = "Textures"
) -> str:
    return f"Path-{kind}-{data}-Small-v0 {options}".strip() + f", {agent}"


def newest(score: Score, key: str = "trials_to_criterion") -> list[float]:
    return [row[-1] for row in score[key]]


def trend(values: Sequence[float | None]) -> float | None:
    """The least-squares change from one value to the next, over those that are defined."""
    points = [(x, y) for x, y in enumerate(values) if y is not None]
    return linear_regression(*zip(*points, strict=True)).slope if len(points) > 1 else None


def fitted_ratio(score: Score) -> float:
    """What an older task needs against its predecessor in the same stage."""
    rows = score["trials_to_criterion"]
    return geometric_mean(b / a for row in rows for a, b in pairwise(row[:-1]))


def fitted_power(score: Score) -> float:
    """The mean over stages of the power of its age by which a task's need falls."""
    rows = score["trials_to_criterion"][1:]
    return -sum(log_log_slope(range(len(row), 0, -1), row) or 0 for row in rows) / len(rows)


def early_against_late(own: Score, plain: Score) -> float:
    ratios = [a / b for a, b in zip(newest(own), newest(plain), strict=True)]
    return geometric_mean(ratios[1:4]) / geometric_mean(ratios[-3:])


def ratio(name: str, pools: list[list[str]], seeds: int, expected: Expected | None) -> Statistic:
    def total(a: Score, b: Score) -> float:
        return a["total_trials"] / b["total_trials"]

    return Statistic(name, pools, total, seeds, expected, geometric=True)


def later_slope(name: str, condition: str, seeds: int) -> Statistic:
    slope = itemgetter("facilitation_from_stage_2")
    return Statistic(f"slope from stage 2, {name}", [[condition]], slope, seeds, NEGATIVE)


def loss(name: str, a: str, b: str, expected: Expected | None = None, seeds: int = 5) -> Statistic:
    return Statistic(name, [[a, b]], lambda a, b: a["test_loss"] - b["test_loss"], seeds, expected)


def on_floor(fit: str) -> Statistic:
    def share(score: Score) -> float:
        return score["fits"][fit]["on_floor"] / score["fits"][fit]["points"]

    return Statistic("share of points on the floor", ALL, share, 10)


def gap_change(a: Score, a_scratch: Score, b: Score, b_scratch: Score) -> float:
    return a["test_loss"] - a_scratch["test_loss"] - (b["test_loss"] - b_scratch["test_loss"])


def final(score: Score, diagnostic: str) -> float:
    return score["diagnostics"][-1][diagnostic]


def correlation(name: str, conditions: list[str], key: str, expected: Expected) -> Statistic:
    def rho(*scores: Score) -> float:
        return float(spearmanr([s[key] for s in scores], [s["test_loss"] for s in scores])[0])

    return Statistic(name, [conditions], rho, 5, expected, bounds=(-1, 1))


def rates(degraded: float = 1e-3, clean: float = 1e-3) -> str:
    chosen = {"clean_lr": clean, "degraded_lr": degraded}
    return " ".join(["finetune", *(f"{k}={v}" for k, v in chosen.items() if v != 1e-3)])


ALL = [[mastery(dimension)] for dimension in DIMENSIONS]
SCRATCH, FASHION = "control=scratch", "FashionMNIST"
MODULATED = [[mastery(each, agent="modulated"), mastery(each)] for each in DIMENSIONS]
MAML, META_TESTED = mastery(agent="maml"), mastery(options="meta_test=True", agent="maml")
BIAS = {"first": "bias-reset before=first", "clean": "bias-reset", "both": "bias-reset before=both"}
GRID = [path(agent=rates(*pair)) for pair in product((1e-4, 1e-3, 1e-2), repeat=2)]
GRID += [path(agent=agent) for agent in BIAS.values()]

# fmt: off
CLAIMS = [
    Claim("M1", "Later tasks are mastered in fewer trials", "slope −0.45, later about −0.9", [
        Statistic("slope, all stages", ALL, itemgetter("facilitation"), 10, NEGATIVE),
        Statistic("slope from stage 2", ALL, itemgetter("facilitation_from_stage_2"), 10, NEGATIVE),
        on_floor("facilitation"),
    ]),
    Claim("M2", "Relearning a task gets cheaper each time", "slope −1.6", [
        Statistic("slope", ALL, itemgetter("savings"), 10),
        Statistic("slope minus the floor's", ALL, itemgetter("savings_beyond_floor"), 10, NEGATIVE),
        on_floor("savings"),
    ]),
    Claim("M3", "Stage 2 is the hardest", "2.9 times stage 1, 2.1 times stage 3", [
        Statistic("stage 2 / stage 1", ALL, lambda s: newest(s)[1] / newest(s)[0], 10, MORE, True),
        Statistic("stage 2 / stage 3", ALL, lambda s: newest(s)[1] / newest(s)[2], 10, MORE, True),
    ]),
    Claim("M4", "Accuracy after the fixed budget rises from stage 2 on", "0.610 to 0.811", [
        Statistic("rise per stage", ALL, lambda s: trend(newest(s, "fixed_budget_accuracy")[1:]),
                  10, POSITIVE),
    ]),
    Claim("M5", "Forgetting slows as a task is retrained", "first task's β from 0.575 to 0.043", [
        Statistic("change in the first task's β per stage", [[mastery(options="probe=True")]],
                  lambda s: trend([row[0] for row in s["forgetting_rate"][1:]]), 5, NEGATIVE),
    ]),
    Claim("M6", "Colour is easiest; all dimensions show the same pattern",
          "stage 10: colour 42, shape 75, texture 91 thousand trials", [
        *(ratio(f"total trials, {each.lower()} / colour", [[mastery(each), mastery()]], 10, MORE)
          for each in DIMENSIONS[1:]),
        *(later_slope(each.lower(), mastery(each), 10) for each in DIMENSIONS),
    ]),
    Claim("M7", "The ratio and power curricula show the same pattern",
          "qualitative; fitted ratio 1.25 and power 1.14", [
        *(later_slope(each, mastery(options=f"curriculum={each}"), 5) for each in CURRICULA),
        Statistic("our fitted ratio", ALL, fitted_ratio, 10, geometric=True),
        Statistic("our fitted power", ALL, fitted_power, 10),
        on_floor("savings"),
    ]),
    Claim("M8", "Modulation saves trials, most in early stages, at any layer",
          "layer 4: 0.31 times the plain network's in stage 2, 0.89 in stage 10", [
        *(ratio(f"total trials / plain, layer {layer}",
                [[mastery(agent=f"modulated layer={layer}"), mastery()]], 5, FEWER)
          for layer in (1, 2, 3)),
        ratio("total trials / plain, layer 4", MODULATED, 10, FEWER),
        Statistic("layer 4's ratio in stages 2–4 / in stages 8–10", MODULATED, early_against_late,
                  10, FEWER, True),
    ]),
    Claim("M9", "MAML shows the same pattern, and does better meta-tested",
          "stage 10: 67 thousand trials meta-tested, 155 not", [
        later_slope("not meta-tested", MAML, 10),
        later_slope("meta-tested", META_TESTED, 5),
        ratio("total trials, meta-tested / not", [[META_TESTED, MAML]], 5, FEWER),
    ]),
    Claim("M10", "Sequential beats simultaneous for colour and texture; shape is close",
          "simultaneous needs about 3,000 thousand a task, and 350 for shape", [
        ratio(f"total trials, sequential / simultaneous, {each.lower()}",
              [[mastery(each), f"Simultaneous-{each}-Small-v0, simultaneous"]], 3,
              None if each == "Shape" else FEWER)
        for each in DIMENSIONS
    ]),
    Claim("M11", "The network can learn all thirty tasks at once", "loss and AUC curves", [
        Statistic(f"test AUC, {variant or 'plain'}",
                  [[f"Simultaneous-All-Small-v0, simultaneous {variant}".strip()]],
                  itemgetter("test_auc"), 3, Expected(low=0.95), at_cap_too=True, bounds=(0, 1))
        for variant in ("", "dropout=0.5", "weight_decay=0.0001")
    ]),
    Claim("M12", "Mixed orders speed up too", "272 thousand trials in stage 2, 48 in stage 10", [
        later_slope("mixed", mastery("Mixed"), 5),
    ]),
    Claim("P1", "Blurred pretraining ends worse than scratch", "on CIFAR-10; not on MNIST", [
        loss("gap", path(), path(SCRATCH), POSITIVE, 10),
        loss("gap, Fashion-MNIST", path(data=FASHION), path(SCRATCH, data=FASHION)),
    ]),
    Claim("P2", "A higher learning rate overcomes it", "clear on CIFAR-10", [
        loss("loss, clean rate 0.01 minus 0.001", path(agent=rates(clean=1e-2)), path(), NEGATIVE),
        Statistic("gap, clean rate 0.01 minus 0.001",
                  [[path(each, rates(clean=lr)) for lr in (1e-2, 1e-3) for each in ("", SCRATCH)]],
                  gap_change, 5, NEGATIVE),
        loss("loss, the same on Fashion-MNIST", path("", rates(clean=1e-2), data=FASHION),
             path(data=FASHION)),
    ]),
    Claim("P3", "More steps reduce it", "clear on CIFAR-10; no change on Fashion-MNIST and SVHN", [
        loss(f"loss, 9 steps minus 2, {kind.lower()}", path("steps=9", kind=kind), path(kind=kind),
             NEGATIVE if kind == "Blur" else None)
        for kind in ("Blur", "Contrast", "Shift")
    ]),
    Claim("P4", "On two-dimensional paths the order matters", "starkly, for blur and shift", [
        loss(f"loss, {a} first minus {b} first", path(f"second={b}", kind=a.title()),
             path(f"second={a}", kind=b.title()), expected)
        for a, b, expected in (("blur", "shift", Expected(-0.02, 0.02, outside=True)),
                               ("blur", "contrast", None), ("contrast", "shift", None))
    ]),
    Claim("P5", "Bias resetting reduces it", "clear on CIFAR-10; no change on Fashion-MNIST", [
        loss("loss, reset before the clean stage minus none", path(agent=BIAS["clean"]), path(),
             NEGATIVE, 10),
        loss("before the first", path(agent=BIAS["first"]), path()),
        loss("before both", path(agent=BIAS["both"]), path()),
        loss("before the clean stage, Fashion-MNIST", path("", BIAS["clean"], data=FASHION),
             path(data=FASHION)),
    ]),
    Claim("P6", "A lower loss on the blurred task does not imply a lower one on the clean task",
          "qualitative", [
        correlation("their rank correlation over rates and bias settings", GRID, "source_loss",
                    Expected(high=0.5)),
    ]),
    Claim("P7", "Bias resetting changes the weight norms, not the share of active ReLUs",
          "norms 0.94 to 1.17 times; shares within 0.01", [
        Statistic("weight norm, reset before both / none", [[path(agent=BIAS["both"]), path()]],
                  lambda a, b: final(a, "weight_norm") / final(b, "weight_norm"),
                  5, Expected(0.98, 1.02, outside=True), True),
        Statistic("active share, before both minus none", [[path(agent=BIAS["both"]), path()]],
                  lambda a, b: final(a, "active_share") - final(b, "active_share"),
                  5, Expected(-0.02, 0.02)),
    ]),
    Claim("P8", "Accuracy mostly mirrors loss, but not always", "qualitative", [
        correlation("their rank correlation over rates and bias settings", GRID, "test_accuracy",
                    Expected(high=-0.5)),
    ]),
]
# fmt: on
