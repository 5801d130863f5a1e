"""The published findings on long streams.

Each statistic that decides a verdict was fixed before the runs that it judges.
"""

from operator import itemgetter
from statistics import fmean

from benchmarks.verdicts import Claim, Expected, Score, Statistic

NEGLIGIBLE = (-0.005, 0.005)  # of an accuracy
LOWER, HIGHER = Expected(high=0, negligible=NEGLIGIBLE), Expected(low=0, negligible=NEGLIGIBLE)
PERMUTED, RANDOM_LABEL = (f"Stream-{kind}-MNIST-Paper-v0" for kind in ("Permuted", "RandomLabel"))
WARM_START, SPLIT = (f"Stream-{kind}-CIFAR10-Small-v0" for kind in ("WarmStart", "Split"))
# S1 to S3 use the settings that Kumar and others chose.
L2, L2_INIT = "l2 strength=0.01", "l2-init"
CONTINUAL_BACKPROP = (
    "continual-backprop init=kaiming lr=0.001 rate=0.001 utility_type=adaptable_contribution"
)
CURES = (L2, L2_INIT, CONTINUAL_BACKPROP, "redo period=625 threshold=0.0")
PLAIN = "sequential lr=0.0001"  # on random labels, that rate is the default
ON_RANDOM_LABEL = ("sequential", L2, L2_INIT, CONTINUAL_BACKPROP)
RESETS = ("redo", "continual-backprop")
# S4 to S6 are judged on the leaderboard's runs, which have the options that tuning chose.
FRESH_START = f"{WARM_START} control=scratch, sequential lr=0.006"
ON_WARM_START = {
    "sequential": f"{WARM_START}, sequential lr=0.006",
    "shrink-perturb": f"{WARM_START}, shrink-perturb lr=0.001 shrink=0.2",
    "redo": f"{WARM_START}, redo batch_norm_threshold=0.9 lr=0.003",
    "continual-backprop": f"{WARM_START}, continual-backprop lr=0.003",
}
ON_SPLIT = {
    "sequential": f"{SPLIT}, sequential",
    "ewc": f"{SPLIT}, ewc lr=0.0003 relative_strength=10.0",
    "replay": f"{SPLIT}, replay lr=0.0003",
}


def level(name: str, condition: str, key: str, seeds: int, expected: Expected | None) -> Statistic:
    bounds = (0, 1) if key.endswith("accuracy") else (-1, 1)
    return Statistic(name, [[condition]], itemgetter(key), seeds, expected, bounds=bounds)


def change(name: str, a: str, b: str, key: str, seeds: int, expected: Expected) -> Statistic:
    return Statistic(name, [[a, b]], lambda a, b: a[key] - b[key], seeds, expected)


def last_tenth(score: Score) -> float:
    by_task = score["online_accuracy_by_task"]
    return fmean(by_task[-len(by_task) // 10 :])


WARM = ON_WARM_START["sequential"]

# fmt: off
CLAIMS = [
    Claim("S1", "On permuted MNIST a plain network learns later tasks worse",
          "Dohare and others find that accuracy falls from 93% to 88% over 110 long tasks. We use "
          "the 500 shorter tasks of Kumar and others", [
        level("Online accuracy in the last tenth of the tasks, minus that in the first (the trend)",
              f"{PERMUTED}, {PLAIN}", "trend", 3, LOWER),
    ]),
    Claim("S2", "L2, L2 Init, continual backprop and ReDo lessen the decline on permuted MNIST",
          "The claim is qualitative", [
        change("Change in online accuracy from the first tenth of the tasks to the last with "
               f"`{each.split()[0]}`, minus that of the plain network",
               f"{PERMUTED}, {each}", f"{PERMUTED}, {PLAIN}", "trend", 3, HIGHER)
        for each in CURES
    ]),
    Claim("S3", "On random labels a plain network almost stops learning, and L2 Init beats L2",
          "Kumar and others report an online accuracy of 0.16 for the plain network, 0.71 with L2, "
          "0.86 with L2 Init, and 0.92 with continual backprop", [
        Statistic("Online accuracy of the plain network in the last tenth of the tasks",
                  [[f"{RANDOM_LABEL}, sequential"]], last_tenth, 3,
                  Expected(high=0.2), bounds=(0, 1)),
        change("Online accuracy with `l2-init`, minus that with `l2`", f"{RANDOM_LABEL}, {L2_INIT}",
               f"{RANDOM_LABEL}, {L2}", "online_accuracy", 3, HIGHER),
        *(level(f"Online accuracy over all tasks with `{each.split()[0]}`",
                f"{RANDOM_LABEL}, {each}", "online_accuracy", 3, None)
          for each in ON_RANDOM_LABEL),
    ]),
    Claim("S4", "Training on half of the data first (a warm start) ends worse than training from "
          "scratch", "The accuracy is 74.4% after a warm start, and 78.0% from scratch", [
        change("Final accuracy after a warm start, minus that from scratch", WARM, FRESH_START,
               "final_accuracy", 10, LOWER),
    ]),
    Claim("S5", "Shrink and perturb narrows the gap between a warm start and training from "
          "scratch, and resetting units does not",
          "The accuracy is 77.8% after a plain warm start, 80.5% with shrink and perturb, about "
          "78% with units reset, and 84.8% from scratch", [
        change("Final accuracy with `shrink-perturb`, minus that of the plain network",
               ON_WARM_START["shrink-perturb"], WARM, "final_accuracy", 10, HIGHER),
        *(change(f"Final accuracy with `{each}`, minus that of the plain network",
                 ON_WARM_START[each], WARM, "final_accuracy", 10, Expected(high=0.02))
          for each in RESETS),
    ]),
    Claim("S6", "Without task ids, plain training and EWC keep only the last classes, and replay "
          "keeps far more",
          "This is the usual finding on split data sets. A network that keeps only the last two of "
          "ten classes has an accuracy of at most 20%", [
        *(level(f"Accuracy on the earlier classes with `{each}`", ON_SPLIT[each],
                "retained_accuracy", 10, Expected(high=0.05))
          for each in ("sequential", "ewc")),
        change("Final accuracy with `replay`, minus that of the plain network", ON_SPLIT["replay"],
               ON_SPLIT["sequential"], "final_accuracy", 10, Expected(low=0.1)),
    ]),
]
# fmt: on
