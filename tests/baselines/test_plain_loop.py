"""Each mechanism does what it would do in a plain PyTorch loop, and its run resumes exactly."""

import functools
import itertools
import subprocess
import sys

import pytest
import torch

from tests.baselines.small_runs import (
    SETTINGS,
    TOLERANCE,
    assert_close,
    assert_same_run,
    play,
    play_in_pieces,
    play_plainly,
)
from tests.baselines.user_mechanisms import CASES
from tests.tiny import ROOT

QUICK = {  # every other pair of a network and a mechanism is a system test
    "mlp": """SchedulerInSetup LateRRelu NoisyMethod MergingAdapter ParametrisedInSecondStage
        GradientMaskPerStage HookOnTheWholeNetwork KeepsViewsOfTheWeights WeightNoiseThroughData
        AssignsTransposedData PathIntegralByAddress EveryKindOfGenerator TeachersByStage TorchEma
        CorrectsForClassCounts Sam+WeightsHalvesUnequally+LabelSmoothing""",
    "convnet": "KeptGroup PruneAfterEachStage GradientProjection",
    "resnet": "DropoutThatIsSwitchedOff",
}


def combinations():
    for name, setting in itertools.product(CASES, SETTINGS):
        is_quick = name in QUICK.get(setting, "").split()
        yield pytest.param(name, setting, marks=() if is_quick else pytest.mark.system)


@functools.cache
def answers_without_a_mechanism(setting):
    return torch.cat([each.flatten() for each in play(setting, ["sequential"]).answers])


@pytest.mark.parametrize(("name", "setting"), [*combinations()])
def test_a_mechanism_agrees_with_a_plain_loop_and_resumes_exactly(name, setting, tmp_path):
    whole = play(setting, CASES[name])
    assert_close(whole, play_plainly(setting, CASES[name]))
    answers = torch.cat([each.flatten() for each in whole.answers])
    assert (answers - answers_without_a_mechanism(setting)).abs().max() > 2 * TOLERANCE
    assert_same_run(play_in_pieces(setting, CASES[name], tmp_path), whole)


IN_A_FRESH_PROCESS = [
    *("ForwardHookPerStage", "GradientMaskPerStage", "ParametrisedInSecondStage", "KeepsBooks"),
    *("PathIntegralByAddress", "EveryKindOfGenerator", "OneCyclePerStage", "TorchEma"),
]
RESUME = """
import pathlib, sys, torch
from tests.baselines.small_runs import play
from tests.baselines.user_mechanisms import CASES
for folder in sorted(pathlib.Path(sys.argv[1]).iterdir(), reverse=True):
    trace = play("convnet", CASES[folder.name], out=folder)
    torch.save(trace.results | {"batches": trace.batches}, folder / "rest.pt")
"""


@pytest.mark.system
def test_runs_resume_exactly_in_a_fresh_process(tmp_path):
    begun = {
        name: play("convnet", CASES[name], out=tmp_path / name, stops=[("within", 2)])
        for name in IN_A_FRESH_PROCESS
    }
    subprocess.run([sys.executable, "-c", RESUME, tmp_path], check=True, cwd=ROOT)
    for name in IN_A_FRESH_PROCESS:
        rest, whole = torch.load(tmp_path / name / "rest.pt"), play("convnet", CASES[name])
        assert rest.pop("batches") == whole.batches - begun[name].batches, f"{name} started again"
        rest["answers"] = begun[name].answers + rest["answers"]
        torch.testing.assert_close(rest, whole.results, rtol=0, atol=0, msg=name)
