"""The claims of the mastery and paths papers, and the statistics that test them on v0 scenarios.

They were fixed before any run of those scenarios on seeds 0 to 9.
"""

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

# How the results pages describe the statistics that v0 and v1 share.
WHOLE_SLOPE = "Slope of the trials for a new task"
LATER_SLOPE = f"{WHOLE_SLOPE} from stage 2 on"
RELEARNING_SLOPE = (
    "Slope of a task's trials against how often it has been trained, minus the same slope for "
    "the fewest trials that could have been measured"
)
SECOND_OVER_FIRST = "Trials for the second task, divided by those for the first"
SECOND_OVER_THIRD = "Trials for the second task, divided by those for the third"
ACCURACY_RISE = "Rise from stage to stage in a new task's accuracy after a fixed number of trials"
MODULATION = "Total trials with modulation at layer {}, divided by those without it"
MODULATION_EARLY = "Same ratio for layer 4 in stages 2–4, divided by that in stages 8–10"
META_TESTING = "Total trials of MAML with meta-testing, divided by those without it"
SEQUENCE = "Total trials to learn the {} one after another, divided by those for all at once"
GAP = "Test loss after blurred pretraining, minus that from scratch"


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


def plural(dimension: str) -> str:
    return dimension.lower().replace("color", "colour") + "s"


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
    return Statistic(f"{LATER_SLOPE}, {name}", [[condition]], slope, seeds, NEGATIVE)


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
    Claim("M1", "Later tasks are mastered in fewer trials",
          "The slope is −0.45, and about −0.9 from stage 2 on", [
        Statistic(WHOLE_SLOPE, ALL, itemgetter("facilitation"), 10, NEGATIVE),
        Statistic(LATER_SLOPE, ALL, itemgetter("facilitation_from_stage_2"), 10, NEGATIVE),
        on_floor("facilitation"),
    ]),
    Claim("M2", "Relearning a task takes fewer trials each time",
          "The slope of a task's trials against how often it has been trained is −1.6", [
        Statistic("slope", ALL, itemgetter("savings"), 10),
        Statistic(RELEARNING_SLOPE, ALL, itemgetter("savings_beyond_floor"), 10, NEGATIVE),
        on_floor("savings"),
    ]),
    Claim("M3", "The second task is the hardest",
          "It takes 2.9 times the trials of the first, and 2.1 times those of the third", [
        Statistic(SECOND_OVER_FIRST, ALL, lambda s: newest(s)[1] / newest(s)[0], 10, MORE, True),
        Statistic(SECOND_OVER_THIRD, ALL, lambda s: newest(s)[1] / newest(s)[2], 10, MORE, True),
    ]),
    Claim("M4", "From stage 2 on, each new task has a higher accuracy after a fixed number of "
          "trials", "That accuracy rises from 0.610 in stage 2 to 0.811 in stage 10", [
        Statistic(ACCURACY_RISE, ALL, lambda s: trend(newest(s, "fixed_budget_accuracy")[1:]),
                  10, POSITIVE),
    ]),
    Claim("M5", "A task is forgotten more slowly each time that it is retrained",
          "The first task's forgetting rate falls from 0.575 to 0.043", [
        Statistic("Change in that rate from one stage to the next",
                  [[mastery(options="probe=True")]],
                  lambda s: trend([row[0] for row in s["forgetting_rate"][1:]]), 5, NEGATIVE),
    ]),
    Claim("M6", "Colours are easiest, and the speed-up appears for shapes and textures too",
          "The tenth task takes 42,000 trials for a colour, 75,000 for a shape and 91,000 for a "
          "texture", [
        *(ratio(f"Total trials for the {plural(each)}, divided by those for the colours",
                [[mastery(each), mastery()]], 10, MORE)
          for each in DIMENSIONS[1:]),
        *(later_slope(f"for the {plural(each)}", mastery(each), 10) for each in DIMENSIONS),
    ]),
    Claim("M7", "The speed-up also appears when the trials are divided among old and new tasks in "
          "other ways",
          "The claim is qualitative. The authors fitted the curricula `ratio:1.25` and "
          "`power:1.14` to their runs", [
        *(later_slope(f"with the curriculum `{each}`", mastery(options=f"curriculum={each}"), 5)
          for each in CURRICULA),
        Statistic("our fitted ratio", ALL, fitted_ratio, 10, geometric=True),
        Statistic("our fitted power", ALL, fitted_power, 10),
        on_floor("savings"),
    ]),
    Claim("M8", "Letting the task modulate any one convolutional layer saves trials, most of all "
          "in early stages",
          "With layer 4, the network needs 0.31 times the plain network's trials in stage 2, and "
          "0.89 times in stage 10", [
        *(ratio(MODULATION.format(layer),
                [[mastery(agent=f"modulated layer={layer}"), mastery()]], 5, FEWER)
          for layer in (1, 2, 3)),
        ratio(MODULATION.format(4), MODULATED, 10, FEWER),
        Statistic(MODULATION_EARLY, MODULATED, early_against_late, 10, FEWER, True),
    ]),
    Claim("M9", "MAML speeds up too, and does better if it may adapt before it is scored "
          "(meta-testing)",
          "The tenth task takes 67,000 trials with meta-testing, and 155,000 without", [
        later_slope("for MAML without meta-testing", MAML, 10),
        later_slope("for MAML with meta-testing", META_TESTED, 5),
        ratio(META_TESTING, [[META_TESTED, MAML]], 5, FEWER),
    ]),
    Claim("M10", "Colours and textures take fewer trials one after another than all at once, "
          "while for shapes the two are close",
          "Learning all at once takes about 3,000,000 trials for each colour or texture, and "
          "350,000 for each shape", [
        ratio(SEQUENCE.format(plural(each)),
              [[mastery(each), f"Simultaneous-{each}-Small-v0, simultaneous"]], 3,
              None if each == "Shape" else FEWER)
        for each in DIMENSIONS
    ]),
    Claim("M11", "The network can learn all thirty tasks at once",
          "The paper shows curves of the loss and of the area under the ROC curve", [
        Statistic("Area under the ROC curve on the test images"
                  + (f", with `{variant}`" if variant else ""),
                  [[f"Simultaneous-All-Small-v0, simultaneous {variant}".strip()]],
                  itemgetter("test_auc"), 3, Expected(low=0.95), at_cap_too=True, bounds=(0, 1))
        for variant in ("", "dropout=0.5", "weight_decay=0.0001")
    ]),
    Claim("M12", "The speed-up also appears when colours, shapes and textures alternate",
          "The second task takes 272,000 trials, and the tenth 48,000", [
        later_slope("with mixed tasks", mastery("Mixed"), 5),
    ]),
    Claim("P1", "Pretraining on blurred images ends worse than training from scratch",
          "The effect appears on CIFAR-10, and not on MNIST", [
        loss(GAP, path(), path(SCRATCH), POSITIVE, 10),
        loss("gap, Fashion-MNIST", path(data=FASHION), path(SCRATCH, data=FASHION)),
    ]),
    Claim("P2", "A higher learning rate overcomes that harm", "This is clear on CIFAR-10", [
        loss("Change in the test loss when the learning rate for the clean images is 0.01 and not "
             "0.001", path(agent=rates(clean=1e-2)), path(), NEGATIVE),
        Statistic("gap, clean rate 0.01 minus 0.001",
                  [[path(each, rates(clean=lr)) for lr in (1e-2, 1e-3) for each in ("", SCRATCH)]],
                  gap_change, 5, NEGATIVE),
        loss("loss, the same on Fashion-MNIST", path("", rates(clean=1e-2), data=FASHION),
             path(data=FASHION)),
    ]),
    Claim("P3", "Removing the blur in more steps reduces the harm",
          "This is clear on CIFAR-10. There is no change on Fashion-MNIST and SVHN", [
        loss(f"Change in the test loss when the {kind.lower()} path has 9 steps and not 2",
             path("steps=9", kind=kind), path(kind=kind), NEGATIVE if kind == "Blur" else None)
        for kind in ("Blur", "Contrast", "Shift")
    ]),
    Claim("P4", "With two degradations, it matters which one is removed first",
          "The difference is large for blur and shift", [
        loss(f"Test loss when {a} is removed first, minus that when {b} is",
             path(f"second={b}", kind=a.title()),
             path(f"second={a}", kind=b.title()), expected)
        for a, b, expected in (("blur", "shift", Expected(-0.02, 0.02, outside=True)),
                               ("blur", "contrast", None), ("contrast", "shift", None))
    ]),
    Claim("P5", "Raising the biases (bias resetting) reduces the harm",
          "This is clear on CIFAR-10. There is no change on Fashion-MNIST", [
        loss("Change in the test loss when the biases are raised before the clean images",
             path(agent=BIAS["clean"]), path(), NEGATIVE, 10),
        loss("before the first", path(agent=BIAS["first"]), path()),
        loss("before both", path(agent=BIAS["both"]), path()),
        loss("before the clean stage, Fashion-MNIST", path("", BIAS["clean"], data=FASHION),
             path(data=FASHION)),
    ]),
    Claim("P6", "A lower loss on the blurred images does not imply a lower one on the clean images",
          "The claim is qualitative", [
        correlation("Rank correlation of the two losses, over twelve settings of the learning "
                    "rates and biases", GRID, "source_loss", Expected(high=0.5)),
    ]),
    Claim("P7", "Raising the biases changes the final weight norms, but not the share of active "
          "ReLUs",
          "The norms change by a factor of 0.94 to 1.17, and the share by at most 0.01", [
        Statistic("Weight norm when the biases are raised before both stages, divided by that "
                  "when they are not", [[path(agent=BIAS["both"]), path()]],
                  lambda a, b: final(a, "weight_norm") / final(b, "weight_norm"),
                  5, Expected(0.98, 1.02, outside=True), True),
        Statistic("Change in the share of active ReLUs when the biases are raised before both "
                  "stages", [[path(agent=BIAS["both"]), path()]],
                  lambda a, b: final(a, "active_share") - final(b, "active_share"),
                  5, Expected(-0.02, 0.02)),
    ]),
    Claim("P8", "A lower loss mostly comes with a higher accuracy, but not always",
          "The claim is qualitative", [
        correlation("Rank correlation of test accuracy and test loss, over twelve settings of the "
                    "learning rates and biases", GRID, "test_accuracy", Expected(high=-0.5)),
    ]),
]
# fmt: on
