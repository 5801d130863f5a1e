"""Rebuilds the figures and the marked parts of the pages from the stored runs.

python -m benchmarks.results
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import figures, paper_size
from benchmarks.claims import streams, v0, v1
from benchmarks.verdicts import Finding, Statistic, find, overall, settling
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.files import atomic_write, write_text
from seqbench.records.groups import Group, grouped, load_all
from seqbench.reports import tables

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs/results.md", ROOT / "docs/statistics.md", ROOT / "README.md")
RECORDS = ROOT / "benchmarks/records"

Groups = dict[str, Group]
_UNDECIDED = ("not run", "partly run")


def stored() -> list[Group]:
    return grouped(load_all(RECORDS))


def _ours(finding: Finding) -> str:
    ours = tables.with_interval(finding.interval, ".2f" if finding.statistic.geometric else ".3f")
    if finding.undefined:
        ours = f"{finding.undefined} censored or undefined"
    runs = f"n = {finding.n}" + (f" of {finding.planned}" if finding.n < finding.planned else "")
    return f"{ours}, {runs}".replace("-", "−") if finding.n else "not run"


def _line(finding: Finding) -> str:
    statistic = finding.statistic
    claimed = f" [{statistic.expected}]".replace("-", "−") if statistic.expected else ""
    own = f" ({finding.verdict})" if finding.n and not statistic.decides else ""
    idle = "".join(f" (**{method} did nothing**)" for method in finding.idle)
    return f"{statistic.name}{claimed}: {_ours(finding)}{own}{idle}"


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _found(statistics: list[Statistic], groups: Groups) -> list[Finding]:
    return [find(statistic, groups) for statistic in statistics]


def _later(claim: v0.Claim, groups: Groups) -> list[Finding] | None:
    """The claim's findings on v1, once there are enough runs for a verdict."""
    findings = _found(v1.STATISTICS.get(claim.name, []), groups)
    return findings if findings and overall(findings) not in _UNDECIDED else None


def _judged(groups: Groups, letters: str) -> Iterator[tuple[v0.Claim, list[Finding], str]]:
    """The claims whose names start with these letters, their findings, and the verdict's mark."""
    for claim in (each for each in (*v0.CLAIMS, *streams.CLAIMS) if each.name[0] in letters):
        if claim in streams.CLAIMS:
            yield claim, _found(claim.statistics, groups), ""
        elif later := _later(claim, groups):
            yield claim, later, ""
        else:
            judged = [each for each in claim.statistics if each.expected]
            yield claim, _found(judged, groups), " on v0"


def verdicts(groups: Groups, letter: str) -> str:
    rows = [
        [c.name, c.text, c.published, _line(settling(findings)), f"**{overall(findings)}**{mark}"]
        for c, findings, mark in _judged(groups, letter)
    ]
    return _markdown(["", "claim", "published", "ours (95% interval)", "verdict"], rows)


def further_statistics(groups: Groups) -> str:
    rows = [
        [claim.name + mark, _line(finding)]
        for claim, findings, mark in _judged(groups, "MPS")
        for finding in findings
        if finding is not settling(findings)
    ]
    return _markdown(["claim", "ours (95% interval)"], rows)


def earlier_verdicts(groups: Groups) -> str:
    """Of the claims that are now judged on v1."""
    rows = [
        [claim.name, _line(findings[0]), overall(findings)]
        for claim in v0.CLAIMS
        if _later(claim, groups)
        and (findings := _found([each for each in claim.statistics if each.expected], groups))
    ]
    return _markdown(["", "first statistic on v0", "verdict on v0"], rows)


def without_transfer(groups: Groups) -> str:
    """M1's statistics for a network for each task, and the plain learner against it."""
    rows = []
    for dimension in DIMENSIONS:
        alone = v1.mastery(dimension, agent="per-task lr=0.003")
        plain = v1.mastery(dimension, agent="sequential lr=0.003")
        own = [replace(each, pools=[[alone]]) for each in v1.STATISTICS["M1"]]
        late = v1.ratio("", plain, alone, 10, None, key="late_trials")
        rows += [
            [
                dimension.lower().replace("color", "colour"),
                *map(_ours, _found([*own, late], groups)),
            ]
        ]
    names = [each.name for each in v1.STATISTICS["M1"]]
    return _markdown(["", *names, "`late_trials`, `sequential` / `per-task`"], rows)


def headlines(groups: Groups) -> str:
    novel, hidden = (
        [f"{name}{c}, sequential" for c in ("", " control=scratch")] for name in figures.PATTERNS
    )
    transfer = Statistic("", [novel], lambda a, b: a["online_accuracy"] - b["online_accuracy"], 10)
    shown = {
        "New patterns: online accuracy, minus that of a fresh network": (transfer, "-"),
        "The same with hidden boundaries": (Statistic("", [hidden], transfer.value, 10), "-"),
        "Mastery: log-log slope of a new task's trials": (v1.STATISTICS["M1"][0], "−0.45"),
        "CIFAR-10: test loss after blurred pretraining, minus scratch": (
            v1.STATISTICS["P1"][0],
            "above 0",
        ),
        "The change in that loss from a bias reset": (v1.STATISTICS["P5"][0], "below 0"),
    }
    rows = [
        [name, _ours(find(each, groups)), published] for name, (each, published) in shown.items()
    ]
    return _markdown(["finding at Small size", "ours (95% interval)", "published"], rows)


def at_paper_size() -> str:
    run = paper_size.stored()
    stages, where = run.observations.stages, run.platform
    return (
        f"`{run.agent}` on `{run.scenario}`, seed {run.seed}, is **unfinished**. In "
        f"{run.seconds / 3600:.1f} hours on one core, in {where.precision}, it had "
        f"{sum(each.trials for each in stages):,} trials and\ncompleted "
        f"{sum(each.test is not None for each in stages)} of ten stages. Its newest tasks took "
        f"{', '.join(f'{trials / 1000:g}' for trials in run.newest)} thousand trials.\n"
    )


PARTS: dict[str, Callable[[Groups], str]] = {
    "mastery": lambda groups: verdicts(groups, "M"),
    "paper_size": lambda _: at_paper_size(),
    "paths": lambda groups: verdicts(groups, "P"),
    "streams": lambda groups: verdicts(groups, "S"),
    "further": further_statistics,
    "without_transfer": without_transfer,
    "v0": earlier_verdicts,
    "headlines": headlines,
}


def page(text: str, groups: list[Group]) -> str:
    """The text with what lies between each pair of marks made anew."""
    by_name = {str(group): group for group in groups}
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(?=<!-- end of \2 -->)",
        lambda match: match[1] + PARTS[match[2]](by_name),
        text,
        flags=re.S,
    )


def main() -> None:
    groups = stored()
    for path in PAGES:
        write_text(path, page(path.read_text("utf-8"), groups))
    for name, plot in figures.plots(groups).items():
        with atomic_write(ROOT / f"docs/images/results/{name}.png") as file:
            file.write(plot.rendered("png")[0])
    print(*(path.relative_to(ROOT) for path in PAGES))


if __name__ == "__main__":
    main()
