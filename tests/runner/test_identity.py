"""What counts as the same agent, and how runs are found and pooled."""

import importlib
import shutil
import sys
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pydantic
import pytest
import torch
from torch import nn

import seqbench
from seqbench import InputError
from seqbench.records.groups import grouped, load_all
from seqbench.runner.agents import find_agent
from tests.tiny import MASTERY, PATH, RETENTION, Means, Noisy, flags, shrunk, tiny

AGENT = """
import numpy as np
{top}

class Agent:
    def __init__(self, spec, seed):
        {late}
        self.bias = model.BIAS

    def learn(self, batch):
        pass

    def predict(self, images, tasks):
        return np.tile([0, self.bias], (len(images), len(tasks), 1))
"""
IMPORTS = {
    "at the top": ("import model", "", "model.py"),
    "in a method": ("", "import model", "model.py"),
    "from a package": ("from parts import model", "", "parts/model.py"),
    "by name": ("import importlib", "model = importlib.import_module('model')", "model.py"),
    "through another": ("from middle import model", "", "model.py"),
}


def write(folder, bias, how="at the top", name="agent.py"):
    top, late, helper = IMPORTS[how]
    (folder / helper).parent.mkdir(parents=True, exist_ok=True)
    (folder / helper).write_text(f"BIAS = {bias:+}")
    (folder / "middle.py").write_text("import model")
    (folder / name).write_text(AGENT.format(top=top, late=late))
    return f"{folder / name}:Agent"


def bias_of(record):
    """From the loss: an absent feature costs log(1 + e^bias), and a present one that less bias."""
    test, task = record.observations.before, record.observations.order[0]
    present = tiny().data.splits["test"].labels[:, task].mean()
    guesses = np.arange(-9, 10)
    return guesses[
        np.abs(np.logaddexp(0, guesses) - present * guesses - test.mean_loss[0]).argmin()
    ]


@pytest.mark.parametrize("how", IMPORTS)
def test_each_agent_runs_with_its_own_helper(tmp_path, how):
    old, new = write(tmp_path / "old", -3, how), write(tmp_path / "new", 4, how)
    records = [seqbench.run(tiny(stages=1), agent) for agent in (old, new, old)]
    assert [*map(bias_of, records)] == [-3, 4, -3]
    assert len(grouped(records)) == 2
    write(tmp_path / "old", 5, how)  # within the second, and of the same size
    edited = seqbench.run(tiny(stages=1), old, seed=1)
    assert (bias_of(edited), len(grouped([*records, edited]))) == (5, 3)


def study(folder, agents, seeds):
    options = ", ".join(f"{key} = {value}" for key, value in shrunk(MASTERY, stages=1).items())
    text = f'scenario = "{MASTERY}"\nagent = {agents}\nseeds = "{seeds}"\noptions = {{ {options} }}'
    (folder / "study.toml").write_text(text)


@pytest.mark.system
def test_a_study_keeps_helpers_apart_and_sees_them_edited(cli, tmp_path):
    write(tmp_path / "old", -3, name="old.py"), write(tmp_path / "new", 4, name="new.py")
    study(tmp_path, ["old/old.py:Agent", "new/new.py:Agent"], "0")
    assert cli("study", "study.toml", "--out", "runs")[0] == 0
    assert {r.agent.name: bias_of(r) for r in load_all("runs")} == {
        "old.py:Agent": -3,
        "new.py:Agent": 4,
    }
    shutil.move("new", "moved")
    write(tmp_path / "old", 2, name="old.py")
    study(tmp_path, ["old/old.py:Agent", "moved/new.py:Agent"], "0")
    plan = cli("study", "study.toml", "--out", "runs", "--dry-run")[1]
    assert [line[:5] for line in plan.splitlines()] == ["to do", "done "]


@pytest.mark.parametrize(
    "command",
    [("study", "study.toml"), ("run", MASTERY, "--agent", "loads.py:Agent", *flags(stages=1))],
)
def test_a_dataset_in_the_agents_file_works_with_loader_workers(cli, tmp_path, command):
    (tmp_path / "loads.py").write_text(
        AGENT.format(top="import torch, types\nmodel = types.SimpleNamespace()", late="load()")
        + "class Ones(torch.utils.data.Dataset):\n    __len__ = lambda self: 1\n"
        + "    __getitem__ = lambda self, n: 1\n"
        + "def load():\n    [[model.BIAS]] = torch.utils.data.DataLoader(Ones(), num_workers=1)\n"
    )
    study(tmp_path, ["loads.py:Agent"], "0")
    assert cli(*command, "--out", "runs")[0] == 0
    assert [*map(bias_of, load_all("runs"))] == [1]


def in_a_notebook(cell):
    scope = {"__name__": "__main__", "Means": Means, "np": np}
    exec(compile(cell, "<cell>", "exec"), scope)
    return find_agent(scope["Agent"]).identity


CELL = """
RATE, SEEDS, LOG, CONFIG = 0.1, 3, [], {"depth": 2, "seed": 0}
def helper(x): return x + 1
class Agent(Means):
    width = 8
    def __init__(self, spec, seed): self.size = helper(RATE) * CONFIG["depth"] * self.width
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("0.1", "0.2", False),
        ("x + 1", "x - 1", False),
        ("width = 8", "width = 9", False),
        ('"depth": 2', '"depth": 3', False),
        ("Agent(Means)", "Agent", False),
        (", 3,", ", 10,", True),
        ('"seed": 0', '"seed": 1', True),
        ("class Agent", "\n# A remark.\ndef unused(): pass\nclass Agent", True),
    ],
)
def test_a_class_is_known_by_what_it_reaches(old, new, is_same):
    assert (in_a_notebook(CELL) == in_a_notebook(CELL.replace(old, new))) == is_same


def test_a_module_that_is_edited_gives_another_version(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    versions = []
    for bias in (1, 2, 1):
        for name in ("model", "edited"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        write(tmp_path, bias, name="edited.py")
        importlib.invalidate_caches()
        versions += [*seqbench.frame(seqbench.run(tiny(stages=1), "edited:Agent")).agent_version]
    assert versions[0] == versions[2] != versions[1]


def test_what_a_function_has_captured_counts_and_what_runs_write_does_not(tmp_path):
    log = []

    def maker(arguments):
        return lambda spec, seed: log.append(arguments.lr) or Means(spec, seed)

    settings = [Namespace(lr=1, seed=0), Namespace(lr=1, seed=1), Namespace(lr=2, seed=2)]
    records = [seqbench.run(tiny(stages=1), maker(each), each.seed) for each in settings]
    assert sorted([*group.runs] for group in grouped(records)) == [[0, 1], [2]]
    records[0].save(tmp_path)
    with pytest.raises(InputError, match="the agent's code, or a value that it reads, has changed"):
        seqbench.run(tiny(stages=1), maker(settings[2]), out=tmp_path)


def wrapped(second_rate=0.1, scale=1.0, frozen=False):
    class Net(nn.Sequential):
        def forward(self, x):
            return scale * super().forward(x)

    net = Net(nn.Flatten(), nn.Linear(3072, 4), nn.Linear(4, 10))
    net[1].bias.requires_grad = not frozen
    groups = [{"params": net[1].parameters()}, {"params": net[2].parameters(), "lr": second_rate}]
    return seqbench.wrap(net, torch.optim.SGD(groups, 0.01))


@pytest.mark.parametrize("change", [{"second_rate": 0.2}, {"scale": 2.0}, {"frozen": True}, {}])
def test_wrapped_agents_that_differ_are_two(change):
    runs = [
        seqbench.run(tiny(PATH, epochs=1), wrapped(**each), n)
        for n, each in enumerate(({}, change))
    ]
    assert len(grouped(runs)) == (2 if change else 1)


def test_a_function_among_the_options_is_known_by_its_code():
    def agent(spec, seed, loss):
        return Means(spec, seed)

    first, second = (find_agent(partial(agent, loss=f)) for f in (lambda x: x, lambda x: -x))
    assert first.settings == second.settings
    assert first.identity != second.identity


def test_our_own_agents_have_no_code_that_a_release_would_change():
    for name in ("sequential", "random", "replay+l2-init", "avalanche-ewc"):
        assert (find_agent(name).identity.code, find_agent(name).identity.sources) == (None, None)


class Model(pydantic.BaseModel):
    lr: pydantic.PositiveFloat = 1.0


@dataclass
class Plain:
    lr: pydantic.PositiveFloat = 1.0


@pytest.mark.parametrize("kind", [Model, Plain, Plain | None])
def test_a_structured_option_is_converted_and_checked(kind):
    def agent(spec, seed, config: kind):
        assert config.lr == 0.5
        return Means(spec, seed)

    seqbench.run(tiny(stages=1), agent, agent_options={"config": {"lr": "0.5"}})
    for value, cause in (
        ({"lr": -1}, r"config\.lr=-1.*greater than 0"),
        ({"lrr": 1}, "Did you mean 'lr'"),
    ):
        with pytest.raises(InputError, match=cause):
            find_agent(agent, {"config": value})


def test_released_folders_of_a_users_agent_are_still_its_runs(cli, tmp_path):
    command = ("run", MASTERY, "--agent", write(tmp_path, 1), *flags(stages=1))
    assert cli(*command)[0] == 0
    [folder] = Path("runs").glob("*/*")
    record = seqbench.load(folder / "seed-0")
    record.agent.sources, record.seconds.total = None, 77.0
    shutil.rmtree(folder)
    record.save(
        folder.with_name(f"agent.py_Agent,code={record.agent.code}-{old_suffix(record)}") / "seed-0"
    )
    _, table, messages = cli(*command)
    assert "in 77 s" in table
    assert "did not record all of an agent's code" in messages


def old_suffix(record):
    import hashlib

    return hashlib.sha256(f"agent.py:Agent,code={record.agent.code}".encode()).hexdigest()[:8]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("device", "H100", "device (H100, cpu)"),
        ("precision", "bf16", "precision"),
        ("versions", {}, "seqbench's version"),
    ],
)
def test_runs_under_other_conditions_are_pooled_with_a_notice(cli, tmp_path, field, value, words):
    records = [seqbench.run(tiny(RETENTION, stages=1), Noisy, seed) for seed in (0, 1)]
    setattr(records[1].platform, field, value)
    for record in records:
        record.save(tmp_path / f"runs/{record.seed}")
    assert words in cli("compare", "runs", "runs")[1]
    assert words in cli("report", "runs")[2]
    assert words.replace("'", "&#39;") in (tmp_path / "report/index.html").read_text()


@pytest.mark.system
def test_every_run_below_a_folder_is_found_once(cli, tmp_path):
    records = [seqbench.run(tiny(stages=1), Means, seed) for seed in range(10)]
    records[0].save(tmp_path / "runs")
    records[1].save(tmp_path / "runs/one")
    for record in records[2:]:
        record.save(tmp_path / f"elsewhere/{record.seed}")
        (tmp_path / f"runs/{record.seed}").symlink_to(tmp_path / f"elsewhere/{record.seed}")
    (tmp_path / "runs/one/up").symlink_to(tmp_path / "runs")
    (tmp_path / "runs/gone").symlink_to(tmp_path / "nowhere")
    shutil.copytree(tmp_path / "elsewhere", tmp_path / "runs/backup")
    assert sorted(seqbench.frame("runs").seed) == [*range(10)]
    assert len(seqbench.frame(["runs", "elsewhere", *records])) == 10
    _, scores, messages = cli("score", "runs", "--json")
    assert (scores.count('"seed"'), "broken link" in messages) == (10, True)
    assert cli("report", "runs")[0] == 0
    assert len((tmp_path / "report/runs.csv").read_text("utf-8").splitlines()) == 1 + 10


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x.softmax(-1), lambda x: (x * 1e4).sigmoid(), lambda x: torch.eye(2)[x.argmax(-1)]],
)
def test_probabilities_are_not_taken_for_logits(caplog, spoil):
    class Soft(Means):
        def predict(self, images, tasks):
            return spoil(torch.tensor(super().predict(images, tasks)))

    with pytest.raises(AssertionError, match="look like probabilities"):
        seqbench.check(Soft, tiny())
    seqbench.run(tiny(), Soft)
    assert caplog.text.count("look like probabilities") == 1
    caplog.clear()
    seqbench.run(tiny(), "random"), seqbench.run(tiny(), Means)
    assert not caplog.text


@pytest.mark.parametrize("name", ["Mastery-Color-Small-v1", MASTERY])
def test_maml_uses_the_trials_that_it_has_gathered_before_the_check(name):
    def agent(spec, seed):
        made = find_agent("maml", {"episode": 200})(spec, seed)
        made.end_stage = lambda *_: found.append(made.steps)
        return made

    found = []
    seqbench.run(tiny(name, epoch_size=150, train_size=150, batch_size=50), agent)
    assert found == [1, 2, 3]
