"""Rebuilds the figures and the marked parts of the pages from the stored runs.

python -m benchmarks.results
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import figures, verified
from benchmarks.claims import mastery, paths, streams
from benchmarks.verdicts import Claim, Finding, Statistic, find, overall, settling
from seqbench.data.scenes.features import DIMENSIONS
from seqbench.files import atomic_write, write_text
from seqbench.leaderboard.transfer import FROM_SCRATCH
from seqbench.metrics import aggregate
from seqbench.records.groups import Group, grouped, load_all
from seqbench.reports import tables

ROOT = Path(__file__).parents[1]
PAGES = (
    *(ROOT / f"docs/{name}.md" for name in ("results", "statistics", "verified", "streams")),
    ROOT / "README.md",
)
RECORDS = ROOT / "benchmarks/records"
BOARDS = ROOT / "leaderboards/boards/boards.json"
CLAIMS = [*mastery.CLAIMS, *paths.CLAIMS, *streams.CLAIMS]

Groups = dict[str, Group]
_COLUMNS = ["claim", "what was measured", "value (95% interval)", "the claim requires"]


def stored() -> list[Group]:
    return grouped(load_all(RECORDS))


def _ours(finding: Finding) -> str:
    """Return the statistic's value with its interval, and the number of seeds or runs behind it."""
    ours = tables.with_interval(finding.interval, ".2f" if finding.statistic.geometric else ".3f")
    is_partial = finding.n < finding.planned
    if finding.undefined:
        ours = f"undefined, because {finding.undefined} of the {finding.n} runs did not finish or "
        ours += "gave no value" + (f" ({finding.planned} runs are planned)" if is_partial else "")
    else:
        ours = ours.replace("-", "−") + f", n = {finding.n}"
        ours += f" of {finding.planned}" if is_partial else ""
    idle = "".join(f" (**{method} did nothing**)" for method in finding.idle)
    return ours + idle if finding.n else "not run"


def _required(finding: Finding) -> str:
    """Return the range in which the claim puts the statistic, if it puts it in one."""
    return str(finding.statistic.expected or "").replace("-", "−")


def _cells(finding: Finding) -> list[str]:
    """Return what was measured, its value, and the range that the claim requires."""
    required = _required(finding) or "no requirement"
    if finding.n and not finding.statistic.decides:
        required += f" (judged separately: {finding.verdict})"
    return [finding.statistic.name, _ours(finding), required]


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _found(statistics: list[Statistic], groups: Groups) -> list[Finding]:
    return [find(statistic, groups) for statistic in statistics]


def verdicts(claims: list[Claim], groups: Groups) -> str:
    """Return a paragraph for each claim, with the statistic that settles its verdict."""
    paragraphs = []
    for claim in claims:
        findings = _found(claim.statistics, groups)
        finding = settling(findings)
        measured = finding.statistic.name[0].lower() + finding.statistic.name[1:]
        paragraphs.append(
            f"**{claim.name}. {claim.text}.** Verdict: **{overall(findings)}**.\n\n"
            f"- Published: {claim.published}.\n"
            f"- Here: We measured the {measured}. The claim requires a value "
            f"{_required(finding)}. Our value is {_ours(finding)}.\n"
        )
    return "\n".join(paragraphs)


def further_statistics(groups: Groups) -> str:
    """Return a table of each claim's statistics, apart from the one that settles its verdict."""
    rows = []
    for claim in CLAIMS:
        findings = _found(claim.statistics, groups)
        rows += [[claim.name, *_cells(each)] for each in findings if each is not settling(findings)]
    return _markdown(_COLUMNS, rows)


def at_paper_size(groups: Groups) -> str:
    """Return a table of the claims on mastery that are also judged at the paper's own size."""
    rows = []
    for claim in mastery.at_paper_size():
        first, *others = findings = _found(claim.statistics, groups)
        rows.append([f"{claim.name}: **{overall(findings)}**", *_cells(first)])
        rows += [["", *_cells(each)] for each in others]
    return _markdown(["claim and verdict", *_COLUMNS[1:]], rows)


def late_tasks(groups: Groups) -> str:
    """Return a table of the trials for the late tasks against those from scratch, on v2 and v1."""
    rows = []
    for dimension in DIMENSIONS:
        fixed = _board_rows(f"Mastery-{dimension}-Small-v1")["sequential"]["gain"]
        varied = find(mastery.against_scratch(dimension), groups)
        rows.append([mastery.plural(dimension), _ours(varied), f"{_mean(fixed, 2)}, n = 10"])
    return _markdown(["tasks", "on v2", "on v1"], rows)


def without_transfer(groups: Groups) -> str:
    """Return a table of a fresh network's trials for the late tasks against those of stage 1."""
    rows = [
        [mastery.plural(each), _ours(find(mastery.scratch_against_first(each), groups))]
        for each in DIMENSIONS
    ]
    ratio = "trials for a late task from scratch, divided by those for the first task"
    return _markdown(["tasks", ratio], rows)


def _board_rows(scenario: str) -> dict[str, Any]:
    """Return the tuned entries and reference baselines of a scenario's board, by name."""
    [board] = (b for b in json.loads(BOARDS.read_bytes())["boards"] if b["scenario"] == scenario)
    return {row["name"]: row for row in (*board["rows"], *board["references"])}


def _mean(value: dict[str, float], digits: int = 3) -> str:
    mean, low, high = (f"{value[key]:.{digits}f}" for key in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})".replace("-", "−")


def headlines(groups: Groups) -> str:
    """Return the README's findings, with the figures of the tuned baselines on the boards."""
    novel, hidden = map(_board_rows, figures.PATTERNS)
    labels = _board_rows("Stream-RandomLabel-FashionMNIST-Small-v0")
    blur = _board_rows("Path-Blur-CIFAR10-Small-v1")["finetune"]["transfer"]
    untuned = find(paths.CLAIMS[0].statistics[0], groups).interval
    assert untuned
    late = [find(mastery.against_scratch(each), groups).interval for each in DIMENSIONS]
    colours, shapes, textures = (tables.with_interval(each, ".2f") for each in late)
    findings = [
        "**Earlier tasks can help a great deal.** On [new patterns](docs/scenarios/novel.md) with "
        "an output layer for each task, a plain network reaches an online accuracy of "
        f"{_mean(novel['sequential']['score'])}. From scratch it reaches "
        f"{_mean(novel[FROM_SCRATCH]['score'])}.",
        "**They can also hurt, and the right method reverses that.** When "
        "[tasks change without notice](docs/scenarios/unannounced.md), the plain network's online "
        f"accuracy is {_mean(hidden['sequential']['score'])}, against "
        f"{_mean(hidden[FROM_SCRATCH]['score'])} from scratch. With its learning rate tuned, the "
        "plain network keeps its accuracy, and does not fall to chance as in the figure. With "
        "the activation function [CReLU](docs/methods/crelu.md) the network reaches "
        f"{_mean(hidden['crelu']['score'])}. On [random labels](docs/scenarios/random-label.md) "
        "for Fashion-MNIST, even the tuned plain network gets worse: its online accuracy falls by "
        f"{-labels['sequential']['beside']['trend']['mean']:.2f} from the first tasks to the last.",
        "**Blurred pretraining does little harm once tuned. At the default settings, mastering "
        "earlier tasks helps only on shapes.** "
        "Compared with training on sharp images only, "
        "[pretraining on blurred images](docs/scenarios/path.md) raises the test loss on CIFAR-10 "
        f"by {untuned.mean:.3f} at the default learning rate ({untuned.n} seeds), but by only "
        f"{_mean(blur)} at tuned ones. Davidson and Mozer report that a network that "
        "[masters ten tasks in turn](docs/scenarios/mastery.md) learns ever faster. "
        "We compared its later tasks with a fresh network, at one learning rate for both. It needs "
        f"{shapes} times as many examples if the tasks are about shapes, but {textures} times as "
        f"many for textures and {colours} for colours.",
    ]
    return "".join(f"{number}. {text}\n" for number, text in enumerate(findings, 1))


def recurring(groups: Groups) -> str:
    """Return the table of `Recurring`'s calibration, with each seed's value."""
    keys = ("online_accuracy", "first_visit_accuracy", "return_accuracy")
    rows = []
    for name, label in figures.RECURRING.items():
        scores = aggregate.scores(groups[label])
        rows.append([name, *(", ".join(f"{run[key]:.2f}" for run in scores) for key in keys)])
    return _markdown(["", "online accuracy", "on first visits", "on returns"], rows)


PARTS: dict[str, Callable[[Groups], str]] = {
    "mastery": partial(verdicts, mastery.CLAIMS),
    "paths": partial(verdicts, paths.CLAIMS),
    "streams": partial(verdicts, streams.CLAIMS),
    "further": further_statistics,
    "paper_size": at_paper_size,
    "late_tasks": late_tasks,
    "without_transfer": without_transfer,
    "headlines": headlines,
    "recurring": recurring,
    "split_mnist": lambda groups: _markdown(*verified.split_mnist(groups)),
    "one_pass": lambda groups: _markdown(*verified.one_pass(groups)),
}


def page(text: str, groups: list[Group]) -> str:
    """Return the text with the part between each pair of marks regenerated."""
    by_name = {str(group): group for group in groups}
    return re.sub(
        r"(<!-- (\w+) -->\n).*?(?=<!-- end of \2 -->)",
        lambda match: f"{match[1]}\n{PARTS[match[2]](by_name)}\n",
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
