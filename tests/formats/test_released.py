"""What seqbench 0.1 showed and computed, as digests and figures that its own code gave."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import seqbench
from seqbench.leaderboard.entry import open_entry
from seqbench.migrations.checkpoints import implied_options
from seqbench.records.groups import load_all
from seqbench_baselines.batch_norm import RecentImages
from tests.tiny import RELEASED_IDS, ROOT

STORED = Path(__file__).parent / "1/released.json"
SIZES = {"train_size": 60, "validation_size": 20, "test_size": 20, "batch_size": 25}
SHRUNK = SIZES | {"width": 32, "height": 32, "epoch_size": 60, "stages": 3, "epochs": 2, "steps": 3}
SHRUNK |= {"criterion": 0.05, "max_epochs": 2}
UNCORRECTED = ("sequential", "finetune", "simultaneous", "per-task", "modulated")


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def write_public_sets(folder):
    """Random images in the published formats."""
    import pickle

    from scipy.io import savemat

    def images(seed, n, *shape):
        values = np.random.PCG64(seed).random_raw(n * int(np.prod(shape))) % 256
        return values.astype("u1").reshape(n, *shape), np.arange(n) * 7 % 10

    for seed, prefix in enumerate(("train", "t10k")):
        x, y = images(seed, 150, 28, 28)
        for kind, array in (("images-idx3", x), ("labels-idx1", y.astype("u1"))):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{prefix}-{kind}-ubyte").write_bytes(head + array.tobytes())
    for seed, name in enumerate([*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]):
        x, y = images(seed, 30, 3072)
        (folder / name).write_bytes(pickle.dumps({"data": x, "labels": y.tolist()}))
    for seed, name in enumerate(("train", "test")):
        x, y = images(seed, 150, 32, 32, 3)
        savemat(folder / f"{name}_32x32.mat", {"X": x.transpose(1, 2, 3, 0), "y": y[:, None] + 1})
    np.savez(folder / "own.npz", images=x, labels=y)


def shrunk(name, folder=None, **more):
    known = seqbench.make(name).settings
    options = {key: value for key, value in SHRUNK.items() if key in known} | more
    if "Custom" in name:
        options["data"] = folder / "own.npz"
    elif any(each in name for each in ("MNIST", "CIFAR", "SVHN")):
        options["data_dir"] = folder
    return seqbench.make(name, **options)


def shown(name, folder):
    """All that an agent is given. Pixels count by their sums, which rounding does not change."""
    log, sums = [], []

    class Listener:
        def __init__(self, spec, seed):
            self.n_classes = spec.n_classes
            log.append([spec.image_shape, spec.n_tasks, spec.n_classes, spec.size])

        def begin_stage(self, stage):
            log.append([stage.number, stage.tasks, stage.n_trials, stage.is_last])

        def learn(self, batch):
            log.append([each.tolist() for each in (batch.ids, batch.tasks, batch.labels)])
            sums.append(float(batch.images[:, :, :9, 5:].sum()))

        def predict(self, images, tasks):
            log.append([len(images), tasks.tolist()])
            sums.append(float(images[:, :, :9, 5:].sum()))
            return np.zeros((len(images), len(tasks), self.n_classes))

    record = seqbench.run(shrunk(name, folder), Listener, seed=3)
    log.append(record.data.fingerprint)
    log += full_size_epoch(name)
    return [digest(log), sum(sums)]


def full_size_epoch(name):
    if name.startswith("Path"):  # whose plan would need the whole data set
        return []
    plan = seqbench.make(name).plan(4)
    trials = plan.epoch(len(plan.stages), 2)
    return [trials.ids.tolist(), trials.tasks.tolist()]


def learned(agent, name):
    options = implied_options(name, agent, {}, None)  # the network that the agent brought in 0.1
    options |= {"allow_unsuited": True}
    options |= {"weight_decay": 1e-4 * (agent not in ("finetune", "simultaneous"))}
    record = seqbench.run(shrunk(name), agent, seed=3, agent_options=options)
    return record.observations.stages[-1].test.loss


def stored_scores(pack, keys):
    """Rounded, since the last digits of a fit depend on the processor."""
    records = load_all(ROOT / f"benchmarks/records/{pack}.runs.tar.xz")
    scores = [{k: v for k, v in seqbench.score(r).items() if k in keys} for r in records]
    rounded = json.loads(json.dumps(scores), parse_float=lambda text: round(float(text), 4) + 0.0)
    return [len(scores), digest(sorted(map(digest, rounded)))]


@pytest.fixture(scope="module")
def released():
    return json.loads(STORED.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_public_sets(made := tmp_path_factory.mktemp("sets"))
    return made


def test_all_66_ids_are_there(released):
    assert list(released["shown"]) == RELEASED_IDS
    assert len(RELEASED_IDS) == 66


@pytest.mark.parametrize("name", RELEASED_IDS)
def test_an_id_shows_the_same_trials(released, folder, name):
    log, pixels = released["shown"][name]
    assert shown(name, folder) == [log, pytest.approx(pixels, rel=2e-4)]


@pytest.mark.parametrize(
    "case", [c for c in json.loads(STORED.read_text())["learned"] if c.split()[0] in UNCORRECTED]
)
def test_an_uncorrected_method_trains_as_it_did(released, case, monkeypatch):
    """Version 0.1 scored with batch norm's running statistics, so this test does too."""
    monkeypatch.setattr(RecentImages, "add", lambda *_: None)
    assert learned(*case.split()) == pytest.approx(released["learned"][case], rel=2e-3)


@pytest.mark.system
@pytest.mark.parametrize("pack", json.loads(STORED.read_text())["scores"])
def test_the_stored_records_have_the_same_scores(released, pack):
    assert stored_scores(pack, released["score_keys"]) == released["scores"][pack]


def test_the_entries_have_the_same_digests(released):
    found = {name: open_entry(ROOT / "leaderboards" / name).digest for name in released["entries"]}
    assert found == released["entries"]
    assert len(found) == 18
