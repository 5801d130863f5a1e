"""Choosing each agent's options from runs on the tuning seeds, without using the test split."""

import math
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import tomli_w

from seqbench.errors import InputError
from seqbench.family import Measure
from seqbench.files import write_text
from seqbench.metrics.scoring import family_of, score
from seqbench.metrics.validation import validation_key
from seqbench.records.record import Record
from seqbench.studies.jobs import Job
from seqbench.studies.tried import FIRST_SEED, Tried
from seqbench.text import labelled

_HEADING = "# Written by `seqbench tune`"


@dataclass(frozen=True)
class Setting:
    """One combination of options, with its runs by seed. A run that failed is None."""

    job: Job
    runs: dict[int, Record | None]
    measure: Measure
    values: list[float | None]
    chosen: bool = False
    is_untried: bool = False  # a run failed for an unrelated reason, such as a full disk

    @property
    def method(self) -> str:
        """The scenario and the agent's name. Settings that share them compete with each other."""
        assert self.job.planned
        identity, options = self.job.planned
        return f"{labelled(self.job.scenario, options)}, {identity.name}"

    @property
    def record(self) -> Record | None:
        """The record of any of the setting's runs, or None if they all failed."""
        return next(filter(None, self.runs.values()), None)

    @property
    def mean(self) -> float | None:
        """The mean over seeds, or None if any run has no value."""
        known = [value for value in self.values if value is not None]
        mean = geometric_mean if self.measure.geometric else fmean
        return mean(known) if len(known) == len(self.values) else None

    def tried(self) -> Tried:
        """Return the setting in the form that `tuning.json` stores."""
        assert self.job.planned
        (identity, options), record = self.job.planned, self.record
        stated = {
            key: identity.settings.get(key, value) for key, value in self.job.agent_options.items()
        }
        return Tried(
            scenario=self.job.scenario,
            options=options,
            agent=identity.name,
            agent_options=record.agent.options if record else stated,
            seeds=[*self.runs],
            measure=self.measure.key,
            values=self.values,
            chosen=self.chosen,
        )


def require_fair(jobs: list[Job]) -> None:
    """Refuse a tuning that uses the seeds kept for results, or other seeds for some settings."""
    if (lowest := min(job.seed for job in jobs)) < FIRST_SEED:
        raise InputError(
            f"Seed {lowest} is kept for results. Tune on seeds from {FIRST_SEED} up, such as "
            f'seeds = "{FIRST_SEED}-{FIRST_SEED + 2}".'
        )
    seeds: dict[str, set[tuple[int, ...]]] = defaultdict(set)
    for setting in _by_setting(jobs, {}):
        seeds[setting.method].add(tuple(setting.runs))
    for method, lists in seeds.items():
        if len(lists) > 1:
            raise InputError(
                f"The settings of {method} have different seeds. Use the same seeds for all."
            )


def criterion(record: Record) -> tuple[Measure, float | None]:
    """Return the metric that tuning optimises, and the run's value of it.

    This is the family's main metric. If that uses the test split, it is measured on the validation
    split instead, or else replaced by the last validation accuracy.
    """
    family = family_of(record)
    headline, on_validation = family.measures[0], family.validation(record)
    if not headline.from_test:
        return headline, score(record)[headline.key]
    if headline.key in on_validation:
        return replace(headline, key=validation_key(headline.key)), on_validation[headline.key]
    last = record.observations.stages[-1].checks[-1].validation
    return Measure("last_validation_accuracy", False), fmean(last.accuracy) if last.n else None


def _by_setting(jobs: list[Job], records: dict[Path, Record]) -> list[Setting]:
    own: dict[Path, list[Job]] = defaultdict(list)
    for job in jobs:
        own[job.folder.parent].append(job)
    settings = []
    for first, *others in own.values():
        runs = {job.seed: records.get(job.folder) for job in (first, *others)}
        found = {seed: criterion(run) for seed, run in runs.items() if run}
        values = [found[s][1] if run and not run.is_censored else None for s, run in runs.items()]
        measure = next((each for each, _ in found.values()), Measure("nothing", False))
        settings.append(Setting(first, runs, measure, values))
    return settings


def choose(
    jobs: list[Job], records: dict[Path, Record], prevented: Collection[Path] = ()
) -> dict[str, list[Setting]]:
    """Return each method's settings, with the best one marked as chosen.

    A setting can be chosen only if all its runs completed.

    Args:
        jobs: All the jobs of the tuning.
        records: The record of each job that succeeded, by its folder.
        prevented: The folders of runs that failed for a reason unrelated to their setting. Such a
            setting might be the best, so nothing is chosen for its method.
    """
    methods, unknown = defaultdict(list), {folder.parent for folder in prevented}
    for setting in _by_setting(jobs, records):
        is_untried = setting.job.folder.parent in unknown
        methods[setting.method].append(replace(setting, is_untried=is_untried))

    def badness(setting: Setting) -> float:
        return math.inf if setting.mean is None else setting.measure.sign * setting.mean

    for settings in methods.values():
        best = min(settings, key=badness)
        measure = next((each.measure for each in settings if each.record), best.measure)
        is_decided = best.mean is not None and not any(each.is_untried for each in settings)
        settings[:] = [
            replace(each, measure=measure, chosen=is_decided and each is best) for each in settings
        ]
    return methods


def study_file(tuning: Path) -> Path:
    """Return the path for the study of the chosen options. Refuse to replace another file.

    It is in the folder of the tuning's file, so that relative paths mean the same in both.
    """
    path = tuning.with_name(f"{tuning.stem}-chosen.toml")
    if path.exists() and not path.read_bytes().startswith(_HEADING.encode()):
        raise InputError(
            f"`seqbench tune` would overwrite {path}, which it did not write. Rename that file."
        )
    return path


def write_study(tuning: Path, chosen: list[Setting]) -> Path:
    """Write a study that runs the chosen settings on seeds 0 to 9, and return its path."""
    runs = []
    for job in (setting.job for setting in chosen):
        assert job.typed
        agent, options, agent_options = job.typed
        tables = {"options": [_single(options)], "agent_options": _single(agent_options)}
        runs.append({"scenario": job.scenario, "agent": agent} | tables)
    imports = [_relative(file, tuning.parent.resolve()) for file in chosen[0].job.imports]
    shared = {"import": imports} if imports else {}
    path, text = study_file(tuning), tomli_w.dumps(shared | {"seeds": "0-9", "runs": runs})
    write_text(path, f"{_HEADING}: the chosen options, on the leaderboard's seeds.\n{text}")
    return path


def _relative(file: Path, folder: Path) -> str:
    is_same_drive = file.anchor == folder.anchor
    return (Path(os.path.relpath(file, folder)) if is_same_drive else file).as_posix()


def _single(options: dict[str, Any]) -> dict[str, Any]:
    """Wrap each list in another list, since a study would take its items for alternatives."""
    return {key: [value] if isinstance(value, list) else value for key, value in options.items()}
