"""Entries made from our own stored runs, to be altered by the tests."""

import json
from functools import cache

import numpy as np

import seqbench
from tests.tiny import MASTERY, PATH, ROOT

RECORDS = ROOT / "benchmarks/records"
FOLDERS = {
    "mastery": [RECORDS / MASTERY / "sequential"],
    "modulated": [RECORDS / MASTERY / "modulated"],
    "path": [RECORDS / PATH / "finetune", RECORDS / f"{PATH},control=scratch" / "finetune"],
}
EASY, NO_MEMORY = "Stream-Easy-v0", "Stream-NoMemory-v0"
OPEN = {"name": "open", "uses": "Anything."}


def two_tones(options):
    def split(n):
        labels = np.arange(n) % 2
        return seqbench.Split((labels * 255).astype("u1").repeat(64).reshape(n, 1, 8, 8), labels)

    return seqbench.Data({name: split(n) for name, n in options.sizes.items()}, ("dark", "light"))


def register_easy(name, **rules):
    """Two tasks of 40 trials, in which dark images are told from light ones."""
    sizes = {"train_size": 40, "validation_size": 10, "test_size": 10, "batch_size": 20, "tasks": 2}
    family = seqbench.Stream(lambda _: seqbench.StreamTask(), **rules)
    about = {"defaults": sizes, "reference": seqbench.Reference("mlp", lr=0.01)}
    seqbench.register(name, family, seqbench.Source(two_tones), about="Two tones.", **about)


class Scripted:
    """Gets `first` of its first 40 trials right, and `later` of the next 40."""

    def __init__(self, spec, seed, first=20, later=20, on_odd_seeds=0):
        self.seed, self.trials = seed, 0
        self.right = first, later + on_odd_seeds * (seed % 2)

    def learn(self, batch):
        self.trials += len(batch.labels)

    def predict(self, images, tasks):
        place = self.trials % 40 + np.arange(len(images))
        is_right = place < self.right[self.trials >= 40]
        answers = (images[:, 0, 0, 0].numpy() > 0.5) == is_right
        return 3 * np.eye(2)[answers.astype(int)][:, None]


@cache
def _records(kind):
    files = [folder / f"seed-{seed}" for folder in FOLDERS[kind] for seed in range(10)]
    return json.dumps([seqbench.load(file).model_dump(exclude_none=True) for file in files])


def entry(kind="mastery", **fields):
    records = json.loads(_records(kind))
    return {
        "format": 1,
        "name": kind,
        "authors": ["A. Author"],
        "agent": {"name": records[0]["agent"]["name"]},
        "track": {"name": "standard", "keeps_rules": True, "passes_per_trial": 1},
        "records": records,
    } | fields


def copy_runs(folder, to, but=()):
    for seed in set(range(10)).difference(but):
        seqbench.load(folder / f"seed-{seed}").save(f"{to}/seed-{seed}")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path
