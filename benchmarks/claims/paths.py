"""The claims of the paper on graded paths, and the statistics that test them.

The statistics and their numbers of seeds were fixed before the runs that they judge, and are never
extended.
"""

from itertools import product

from scipy.stats import spearmanr

from benchmarks.verdicts import Claim, Expected, Score, Statistic

_RATES, _DEFAULT_RATE = (0.002, 0.02, 0.2), 0.02

_LOSS = (-0.02, 0.02)  # what is negligible
LOWER, HIGHER = Expected(high=0, negligible=_LOSS), Expected(low=0, negligible=_LOSS)
SCRATCH, BIAS, FAST = "control=scratch", "bias-reset", "finetune clean_lr=0.2"
_GAP = "Test loss after blurred pretraining, minus that from scratch"
_RAISED_BIASES = "Change in the test loss when 0.3 is added to the biases before the clean images"
_CLEAR = "The paper shows a clear effect on CIFAR-10"
_GREY = {"MNIST": "MNIST", "Fashion-MNIST": "FashionMNIST"}


def path(
    options: str = "", agent: str = "finetune", data: str = "CIFAR10", kind: str = "Blur"
) -> str:
    return f"Path-{kind}-{data}-Small-v1 {options}".strip() + f", {agent}"


def _loss(
    name: str, a: str, b: str, seeds: int, expected: Expected, decides: bool = True
) -> Statistic:
    def difference(a: Score, b: Score) -> float:
        return a["test_loss"] - b["test_loss"]

    return Statistic(name, [[a, b]], difference, seeds, expected, decides=decides)


def _gap_change(a: Score, a_scratch: Score, b: Score, b_scratch: Score) -> float:
    return a["test_loss"] - a_scratch["test_loss"] - (b["test_loss"] - b_scratch["test_loss"])


def _final(score: Score, diagnostic: str) -> float:
    return score["diagnostics"][-1][diagnostic]


def _with_rates(degraded: float, clean: float) -> str:
    chosen = {"clean_lr": clean, "degraded_lr": degraded}
    return " ".join(["finetune", *(f"{k}={v}" for k, v in chosen.items() if v != _DEFAULT_RATE)])


def _correlation(what: str, key: str, expected: Expected) -> Statistic:
    def rho(*scores: Score) -> float:
        return float(spearmanr([s[key] for s in scores], [s["test_loss"] for s in scores])[0])

    agents = [_with_rates(degraded, clean) for degraded, clean in product(_RATES, _RATES)]
    agents += [f"{BIAS} before=first", BIAS, f"{BIAS} before=both"]
    grid = [path(agent=each) for each in agents]
    name = f"Rank correlation of {what}, over twelve settings of the learning rates and biases"
    return Statistic(name, [grid], rho, 5, expected, bounds=(-1, 1))


_RAISED_AND_PLAIN = [[path(agent=f"{BIAS} before=both"), path()]]

# fmt: off
CLAIMS = [
    Claim("P1", "Pretraining on blurred images ends worse than training from scratch",
          "The effect appears on CIFAR-10, and not on MNIST", [
        _loss(_GAP, path(), path(SCRATCH), 5, HIGHER),
        *(_loss(f"{_GAP}, on {name}", path(data=data), path(SCRATCH, data=data), 5, HIGHER, False)
          for name, data in _GREY.items()),
    ]),
    Claim("P2", "A higher learning rate overcomes the harm of blurred pretraining", _CLEAR, [
        _loss("Change in the test loss when the learning rate for the clean images is 0.2 and not "
              "0.02", path(agent=FAST), path(), 5, LOWER),
        Statistic(f"{_GAP}, at a learning rate of 0.2, minus the same gap at 0.02",
                  [[path(each, agent) for agent in (FAST, "finetune") for each in ("", SCRATCH)]],
                  _gap_change, 5, LOWER),
    ]),
    Claim("P3", "Removing the blur in more steps reduces the harm of blurred pretraining",
          f"{_CLEAR}, and no change on Fashion-MNIST and SVHN", [
        _loss("Change in the test loss when the path has 5 steps and not 2, with the same total "
              "training", path("steps=5"), path(), 8, LOWER),
        _loss("Change in the test loss when the path has 3 steps and not 2, with the same time on "
              "the strongest blur", path("full_budget=True steps=3"), path(), 8, LOWER),
        _loss("Test loss of the path with 5 steps, minus that of jumping to clean images after its "
              "first step", path("steps=5"), path("degraded_epochs=5"), 8, LOWER, False),
    ]),
    Claim("P4", "With two degradations, it matters which one is removed first",
          "The difference is large for blur and shift", [
        _loss("Test loss when the blur is removed first, minus that when the shift (a random "
              "offset of the image) is removed first",
              path("second=shift"), path("second=blur", kind="Shift"), 5,
              Expected(-0.02, 0.02, outside=True)),
    ]),
    Claim("P5", "Raising the biases (bias resetting) reduces the harm of blurred pretraining",
          f"{_CLEAR}, and no change on Fashion-MNIST", [
        _loss(_RAISED_BIASES, path(agent=BIAS), path(), 5, LOWER),
        *(_loss(f"{_RAISED_BIASES}, on {name}", path("", BIAS, data), path(data=data), 5,
                LOWER, False)
          for name, data in _GREY.items()),
    ]),
    Claim("P6", "A lower loss on the blurred images does not imply a lower one on the clean "
          "images", "The claim is qualitative", [
        _correlation("the losses on blurred and on clean images", "source_loss",
                     Expected(high=0.5)),
    ]),
    Claim("P7", "Raising the biases changes the final weight norms, but not the share of "
          "active ReLUs",
          "The norms change by a factor of 0.94 to 1.17, and the share by at most 0.01", [
        Statistic("Weight norm when the biases are raised before both the blurred and the "
                  "clean training, divided by that when they are not", _RAISED_AND_PLAIN,
                  lambda a, b: _final(a, "weight_norm") / _final(b, "weight_norm"),
                  5, Expected(0.98, 1.02, outside=True), True),
        Statistic("Change in the share of active ReLUs when the biases are raised before both "
                  "the blurred and the clean training", _RAISED_AND_PLAIN,
                  lambda a, b: _final(a, "active_share") - _final(b, "active_share"),
                  5, Expected(-0.02, 0.02)),
    ]),
    Claim("P8", "A lower loss mostly comes with a higher accuracy, but not always",
          "The claim is qualitative", [
        _correlation("test accuracy and test loss", "test_accuracy",
                     Expected(high=-0.5)),
    ]),
]
# fmt: on
