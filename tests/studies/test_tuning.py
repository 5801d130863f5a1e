"""`seqbench tune`, with an agent whose best option on each split is known."""

import json
import shlex
import tomllib

import pytest
from matplotlib.figure import Figure

import seqbench
from seqbench.studies import local, tuning
from seqbench.studies.jobs import Outcome
from seqbench.studies.worker import Exit, status_after
from tests.tiny import MASTERY, NOVEL, PATH, SPLIT, Means, shrunk, tiny

AGENT = """
import numpy as np

class Sure:
    '''Favours class 0 by `margin`, so the loss is log(9 + e^margin) − margin / 10, least at 0.'''
    def __init__(self, spec, seed, margin=0.0, sizes=(), lr=None):
        self.margin = margin
    def learn(self, batch):
        pass
    def predict(self, images, tasks):
        logits = np.zeros((len(images), len(tasks), 10))
        logits[..., 0] = np.nan if self.margin == 9 else self.margin
        return logits
"""
OPTIONS = ", ".join(f"{key} = {value}" for key, value in shrunk(PATH).items())
TUNING = f"""
scenario = "{PATH}"
options = {{ {OPTIONS} }}
agent = "sure.py:Sure"
agent_options = {{ margin = [-2.0, 0.5, 3.0, 9.0], sizes = [[1, 2]] }}
seeds = "1000-1001"
"""


@pytest.fixture
def tune(cli, tmp_path, monkeypatch, registry):
    def in_this_process(jobs, devices):
        for job in jobs:
            try:
                job.run("cpu")
                yield Outcome(job)
            except seqbench.InputError as error:
                yield Outcome(job, str(error), None, status_after(error, job.folder) != Exit.FAILED)

    def call(text=TUNING, *flags):
        (tmp_path / "own").mkdir(exist_ok=True)
        (tmp_path / "own/sure.py").write_text(AGENT)
        (tmp_path / "own/mine.toml").write_text(text)
        return cli("tune", "own/mine.toml", *flags)

    monkeypatch.setattr(local, "run_locally", in_this_process)
    return call


def test_the_best_setting_is_chosen_drawn_and_written_as_a_study(tune, cli, tmp_path):
    status, out, _ = tune()
    assert status == 0 and "did not finish" in out
    tried = json.loads((tmp_path / "runs/mine/tuning.json").read_text())["tried"]
    assert [(each["agent_options"]["margin"], each["chosen"]) for each in tried] == [
        (-2, False), (0.5, True), (3, False), (9, False),
    ]  # fmt: skip
    assert tried[1]["values"] == pytest.approx([2.3154396] * 2)  # log(9 + e^0.5) − 0.05
    assert (tried[1]["measure"], tried[3]["values"]) == ("validation_loss", [None, None])
    assert (tmp_path / "runs/mine/sensitivity.png").stat().st_size > 5000
    [runs] = tomllib.loads((tmp_path / "own/mine-chosen.toml").read_text())["runs"]
    assert (runs["agent"], runs["agent_options"]) == (
        "sure.py:Sure",
        {"margin": 0.5, "sizes": [[1, 2]]},
    )
    listed = cli("study", "own/mine-chosen.toml", "--dry-run")[1].splitlines()
    assert len(listed) == 10


def test_the_line_of_sensitivity_leaves_out_the_default(tune, monkeypatch):
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    grid = "{ margin = [-2.0, 0.5, 3.0, 9.0], sizes = [[1, 2]] }"
    tune(TUNING.replace(grid, "[{}, { lr = [3.0, 0.5] }]"))
    [axes] = figures[-1].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["default", "0.5", "3.0"]
    assert [*axes.lines[-1].get_xdata()] == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TUNING.replace("1000-1001", "999-1001"), "Seed 999 is kept for results"),
        (
            TUNING.replace("margin = [-2.0, 0.5, 3.0, 9.0], ", "")
            + "[[runs]]\n[[runs]]\nagent_options = { margin = 1.0 }\nseeds = 1002",
            "have different seeds",
        ),
    ],
)
def test_an_unfair_tuning_is_refused_before_it_runs(tune, tmp_path, text, message):
    status, _, said = tune(text)
    assert status == 2 and message in said and not (tmp_path / "runs").exists()


def test_a_users_file_is_not_replaced(tune, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/mine-chosen.toml").write_text("mine")
    assert tune()[0] == 2 and (tmp_path / "own/mine-chosen.toml").read_text() == "mine"


def test_it_fails_where_no_setting_completes_and_leaves_no_older_choice(tune, tmp_path):
    tune(TUNING.replace("-2.0, 0.5, 3.0, 9.0", "0.5"))
    assert (tmp_path / "own/mine-chosen.toml").exists()
    status, _, said = tune(TUNING.replace("-2.0, 0.5, 3.0, ", ""))
    assert status == 1 and "No setting" in said
    assert not (tmp_path / "own/mine-chosen.toml").exists()


def test_nothing_is_chosen_while_a_setting_could_not_be_tried(tune, tmp_path):
    text = TUNING.replace("-2.0, 0.5, 3.0, 9.0", "0.5, 3.0").replace("1000-1001", "1000")
    tune(text)
    [best] = tmp_path.glob("runs/mine/*/*margin=0.5*/*/record.json")
    damaged = best.rename(best.with_name("checkpoint.pt"))
    status, out, said = tune(text)
    assert status == 1 and "could not be tried" in out and "Nothing is chosen" in said
    assert not (tmp_path / "own/mine-chosen.toml").exists()
    damaged.unlink()
    assert tune(text)[0] == 0 and "0.5" in (tmp_path / "own/mine-chosen.toml").read_text()


def test_the_next_command_works_as_it_is_printed(cli, tune, tmp_path):
    (tmp_path / "ids.py").write_text("")
    tune(TUNING.replace("-2.0, 0.5, 3.0, 9.0", "0.5"))
    file = (tmp_path / "own/mine.toml").rename(tmp_path / "own/my tuning.toml")
    out = cli("tune", file, "--out", "runs/mine", "--import", "ids.py", "--threads", 2)[1]
    study = file.with_name("my tuning-chosen.toml")
    expected = ["seqbench", "study", str(study), "--threads", "2"]
    assert shlex.split(out.partition("Next: ")[2]) == expected
    assert tomllib.loads(study.read_text())["import"] == ["../ids.py"]


@pytest.mark.parametrize(
    ("scenario_id", "key"),
    [
        (MASTERY, "total_trials"),
        (PATH, "validation_loss"),
        (NOVEL, "online_accuracy"),
        (SPLIT, "validation_final_accuracy"),
    ],
)
def test_the_criterion_never_reads_a_test(scenario_id, key):
    record = seqbench.run(tiny(scenario_id), Means, 1000)
    measure, value = tuning.criterion(record)
    for stage in record.observations.stages:
        for test in filter(None, (stage.test, *(check.test for check in stage.checks))):
            test.correct, test.loss = [0] * len(test.loss), [99.0] * len(test.loss)
    assert (measure.key, value) == (key, tuning.criterion(record)[1]) and value > 0
