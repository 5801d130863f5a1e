"""The claims about mastery, and the statistics that test them.

The statistics and their numbers of seeds were fixed before any run of v2 on seeds 0 to 9, and are
never extended.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from operator import itemgetter
from statistics import geometric_mean, linear_regression

from benchmarks.calibrate_mastery import late_tasks_alone
from benchmarks.verdicts import Claim, Condition, Expected, Score, Statistic
from seqbench import Scenario, make
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.metrics import log_log_slope
from seqbench.text import labelled

AT_PAPER_SIZE, PAPER_SEEDS = "Mastery-Color-Paper-v2", 5
LATE_STAGES = range(6, 11)
CURRICULA = ("ratio:1.25", "ratio:1.5", "power:1.14", "power:2")

_SLOPE, _RATIO = (-0.05, 0.05), (1 / 1.1, 1.1)  # what is negligible
FALLS = Expected(high=0, negligible=_SLOPE)
FEWER, MORE = Expected(high=1, negligible=_RATIO), Expected(low=1, negligible=_RATIO)

_WHOLE_SLOPE = "Slope of the trials for a new task"
_LATER_SLOPE = f"{_WHOLE_SLOPE} from stage 2 on"


def small(dimension: str, protocol: str = "Mastery") -> str:
    return f"{protocol}-{dimension}-Small-v2"


def condition(dimension: str = "Color", options: str = "", agent: str = "sequential") -> str:
    return f"{small(dimension)} {options}".strip() + f", {agent}"


def _at_once(dimension: str, agent_options: str = "") -> str:
    return f"{small(dimension, 'Simultaneous')}, simultaneous {agent_options}".strip()


@cache  # a scenario describes all of its scenes before it can name a task
def _scenario(name: str) -> Scenario:
    return make(name)


@cache
def alone(scenario: str, stage: int, seed: int) -> str:
    """Return the condition in which a fresh network learns the new task of a late stage."""
    control = late_tasks_alone(_scenario(scenario), seed)[LATE_STAGES.index(stage)]
    return f"{labelled(control.id, control.options)}, sequential"


def plural(dimension: str) -> str:
    return dimension.lower().replace("color", "colour") + "s"


def newest(score: Score, key: str = "trials_to_criterion") -> list[float]:
    return [row[-1] for row in score[key]]


def trend(values: Sequence[float | None]) -> float | None:
    """Return the slope of the least-squares line through the values that are not None."""
    points = [(x, y) for x, y in enumerate(values) if y is not None]
    return linear_regression(*zip(*points, strict=True)).slope if len(points) > 1 else None


def forgetting_trend(first_stage: int, score: Score) -> float | None:
    """Return the change per stage in the first task's forgetting rate, from a given stage on."""
    return trend([row[0] for row in score["forgetting_rate"][first_stage - 1 :]])


def fitted_ratio(score: Score) -> float:
    """Return the mean ratio of an old task's trials to those of the task added just before it."""
    rows = score["trials_to_criterion"]
    return geometric_mean(b / a for row in rows for a, b in pairwise(row[:-1]))


def fitted_power(score: Score) -> float:
    """Return the exponent by which a task's trials fall with its age, averaged over the stages."""
    rows = score["trials_to_criterion"][1:]
    return -sum(log_log_slope(range(len(row), 0, -1), row) or 0 for row in rows) / len(rows)


def _early_against_late(own: Score, plain: Score) -> float:
    ratios = [a / b for a, b in zip(newest(own), newest(plain), strict=True)]
    return geometric_mean(ratios[1:4]) / geometric_mean(ratios[-3:])


def _share_on_floor(fit: str, score: Score) -> float:
    return score["fits"][fit]["on_floor"] / score["fits"][fit]["points"]


def _ratio(
    name: str, a: str, b: str, seeds: int, expected: Expected, decides: bool = True
) -> Statistic:
    def trials(a: Score, b: Score) -> float:
        return a["total_trials"] / b["total_trials"]

    return Statistic(name, [[a, b]], trials, seeds, expected, geometric=True, decides=decides)


def _later_slope(name: str, runs: str, seeds: int) -> Statistic:
    slope = itemgetter("facilitation_from_stage_2")
    return Statistic(f"{_LATER_SLOPE}, {name}", [[runs]], slope, seeds, FALLS)


def _from_scratch(fresh: Sequence[Score]) -> float:
    return geometric_mean(newest(each)[0] for each in fresh)


def _with_controls(scenario: str) -> list[Condition]:
    return [f"{scenario}, sequential", *(partial(alone, scenario, stage) for stage in LATE_STAGES)]


def against_scratch(dimension: str) -> Statistic:
    """Return the ratio of the trials for the late tasks to those that a fresh network needs."""

    def ratio(own: Score, *fresh: Score) -> float:
        return own["late_trials"] / _from_scratch(fresh)

    name = f"Trials for the last five {plural(dimension)}, divided by those from scratch"
    return Statistic(name, [_with_controls(small(dimension))], ratio, 10, FEWER, geometric=True)


def scratch_against_first(dimension: str) -> Statistic:
    """Return the ratio of a fresh network's trials for the late tasks to those of stage 1."""

    def ratio(own: Score, *fresh: Score) -> float:
        return _from_scratch(fresh) / newest(own)[0]

    name = f"Trials from scratch for the last five {plural(dimension)}, divided by the first's"
    return Statistic(name, [_with_controls(small(dimension))], ratio, 10, geometric=True)


# fmt: off
def _claims() -> list[Claim]:
    """Return the claims, with their statistics on the Small scenarios."""
    every = [[condition(dimension)] for dimension in DIMENSIONS]
    probed = [[condition(options="probe=True")]]
    maml, meta_tested = condition(agent="maml"), condition(options="meta_test=True", agent="maml")
    modulated = {layer: condition(agent=f"modulated layer={layer}") for layer in (1, 2, 3)}
    modulated[4] = condition(agent="modulated")
    return [
        Claim("M1", "Later tasks are mastered in fewer trials",
              "The slope is −0.45, and about −0.9 from stage 2 on", [
            Statistic(_WHOLE_SLOPE, every, itemgetter("facilitation"), 10, FALLS),
            Statistic(_LATER_SLOPE, every, itemgetter("facilitation_from_stage_2"), 10, FALLS),
            Statistic("Trials for the last task, divided by those for the first", every,
                      itemgetter("last_over_first"), 10, FEWER, True),
            Statistic("Share of new tasks that were mastered at their first validation", every,
                      partial(_share_on_floor, "facilitation"), 10, bounds=(0, 1)),
        ]),
        Claim("M2", "Relearning a task takes fewer trials each time",
              "The slope of a task's trials against how often it has been trained is −1.6", [
            Statistic("Slope of a task's trials against the number of stages in which it has been "
                      "trained, minus the slope that the task would have if it passed every "
                      "validation", every,
                      itemgetter("savings_beyond_floor"), 10, FALLS),
            Statistic("Share of the cases in which a task passed a stage's first validation, and "
                      "so may have needed fewer trials than we count",
                      every, partial(_share_on_floor, "savings"), 10, bounds=(0, 1)),
        ]),
        Claim("M3", "The second task is the hardest",
              "The second task takes 2.9 times the trials of the first, and 2.1 times those of the "
              "third", [
            Statistic("Trials for the second task, divided by those for the first", every,
                      lambda s: newest(s)[1] / newest(s)[0], 10, MORE, True),
            Statistic("Trials for the second task, divided by those for the third", every,
                      lambda s: newest(s)[1] / newest(s)[2], 10, MORE, True),
        ]),
        Claim("M4", "From stage 2 on, each new task has a higher accuracy after a fixed number of "
              "trials", "That accuracy rises from 0.610 in stage 2 to 0.811 in stage 10", [
            Statistic("Rise from stage to stage in a new task's accuracy after a fixed number of "
                      "trials", every, lambda s: trend(newest(s, "fixed_budget_accuracy")[1:]),
                      10, Expected(low=0, negligible=(-0.002, 0.002))),
        ]),
        Claim("M5", "A task is forgotten more slowly each time that it is retrained",
              "The first task's forgetting rate falls from 0.575 to 0.043", [
            Statistic("Change in the first task's forgetting rate from one stage to the next",
                      probed, partial(forgetting_trend, 2), 5, Expected(high=0)),
            # This one was added after the runs, so it has no requirement.
            Statistic("Change in the first task's forgetting rate from one stage to the next, from "
                      "stage 4 on", probed, partial(forgetting_trend, 4), 5),
        ]),
        Claim("M6", "Colours are easiest, and the speed-up appears for shapes and textures too",
              "The tenth task takes 42,000 trials for a colour, 75,000 for a shape and 91,000 for "
              "a texture", [
            *(_ratio(f"Total trials for the {plural(each)}, divided by those for the colours",
                     condition(each), condition(), 10, MORE)
              for each in DIMENSIONS[1:]),
            *(_later_slope(f"for the {plural(each)}", condition(each), 10) for each in DIMENSIONS),
        ]),
        Claim("M7", "The speed-up also appears when the trials are divided among old and new tasks "
              "in other ways",
              "The claim is qualitative. The authors chose the curricula `ratio:1.25` and "
              "`power:1.14` to match the trials that each task had needed in their ordinary runs", [
            *(_later_slope(f"with the curriculum `{each}`",
                           condition(options=f"curriculum={each}"), 5)
              for each in CURRICULA),
            Statistic("Value of K for which the curriculum `ratio:K` best matches the trials that "
                      "our tasks needed", every, fitted_ratio, 10, geometric=True),
            Statistic("Value of A for which the curriculum `power:A` best matches the trials that "
                      "our tasks needed", every, fitted_power, 10),
        ]),
        Claim("M8", "Giving each task its own biases in any one convolutional layer (modulation) "
              "saves trials, most of all in early stages",
              "With layer 4, the network needs 0.31 times the plain network's trials in stage 2, "
              "and 0.89 times in stage 10", [
            *(_ratio(f"Total trials with modulation at layer {layer}, divided by those without it",
                     own, condition(), 10 if layer == 4 else 5, FEWER)
              for layer, own in modulated.items()),
            Statistic("Ratio of the trials with modulation at layer 4 to those without it in "
                      "stages 2–4, divided by the same ratio in stages 8–10",
                      [[modulated[4], condition()]], _early_against_late, 10, FEWER, True),
        ]),
        Claim("M9", "MAML speeds up too, and does better if it may adapt before it is scored "
              "(meta-testing)",
              "The tenth task takes 67,000 trials with meta-testing, and 155,000 without", [
            _later_slope("for MAML without meta-testing", maml, 6),
            _later_slope("for MAML with meta-testing", meta_tested, 6),
            _ratio("Total trials of MAML with meta-testing, divided by those without it",
                   meta_tested, maml, 6, FEWER),
        ]),
        Claim("M10", "Colours and textures take fewer trials one after another than all at once, "
              "while for shapes the two are close",
              "Learning all at once takes about 3,000,000 trials for each colour or texture, and "
              "350,000 for each shape", [
            _ratio(f"Total trials to learn the {plural(each)} one after another, divided by those "
                   "for all at once", condition(each), _at_once(each), 5, FEWER,
                   decides=each != "Shape")
            for each in DIMENSIONS
        ]),
        Claim("M11", "The network can learn all ten colours, ten shapes and ten textures at once",
              "The paper shows curves of the loss and of the area under the ROC curve", [
            Statistic("Area under the ROC curve on the test images"
                      + (f", with `{variant}`" if variant else ""),
                      [[_at_once("All", variant)]],
                      itemgetter("test_auc"), 3, Expected(low=0.95), at_cap_too=True, bounds=(0, 1))
            for variant in ("", "dropout=0.5", "weight_decay=0.0001")
        ]),
        Claim("M12", "The speed-up also appears when colours, shapes and textures alternate",
              "The second task takes 272,000 trials, and the tenth 48,000", [
            _later_slope("with mixed tasks", condition("Mixed"), 5),
        ]),
        Claim("M13", "Late tasks take fewer trials than they take from scratch",
              "There is no figure. We added this claim, because the authors' code has no such "
              "comparison",
              [against_scratch(each) for each in DIMENSIONS]),
    ]
# fmt: on


CLAIMS = _claims()


def at_paper_size() -> list[Claim]:
    """Return M1 to M4 and M13, with the same statistics on colours at the paper's own size."""
    whole = partial(replace, pools=[[f"{AT_PAPER_SIZE}, sequential"]], seeds=PAPER_SEEDS)
    late = whole(against_scratch("Color"), pools=[_with_controls(AT_PAPER_SIZE)])
    return [
        *(replace(claim, statistics=[*map(whole, claim.statistics)]) for claim in CLAIMS[:4]),
        replace(CLAIMS[-1], statistics=[late]),
    ]
