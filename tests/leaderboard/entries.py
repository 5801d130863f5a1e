"""Entries made from our own stored runs, to be altered by the tests."""

import json
from functools import cache

import seqbench
from tests.tiny import MASTERY, PATH, ROOT

RECORDS = ROOT / "benchmarks/records"
FOLDERS = {
    "mastery": [RECORDS / MASTERY / "sequential"],
    "modulated": [RECORDS / MASTERY / "modulated"],
    "path": [RECORDS / PATH / "finetune", RECORDS / f"{PATH},control=scratch" / "finetune"],
}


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
