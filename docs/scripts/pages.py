"""Write a page for each kind of scenario and each method, and an index of both.

The facts come from the registry, the methods' classes and the stored leaderboard. The prose comes
from scenarios.toml and methods.toml, and the layout from the templates beside them.

    python -m docs.scripts.pages
"""

import ast
import inspect
import json
import re
import textwrap
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

import seqbench
from seqbench.agent import Reference
from seqbench.catalogue import registrations
from seqbench.cli.listing import patterns
from seqbench.leaderboard.transfer import FROM_SCRATCH
from seqbench.runner.agents import registered
from seqbench_baselines import Mechanism

HERE = Path(__file__).parent
DOCS, ROOT = HERE.parent, HERE.parents[1]
FOLDERS = (DOCS / "scenarios", DOCS / "methods")
_OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD"}

Table = dict[str, Any]  # one entry of a TOML file, or one board or row of the leaderboard


class Undocumented(Exception):
    """Something is registered that has no description, or the other way round."""


def kind_of(scenario_id: str) -> str:
    """Return the kind of a scenario, such as "Mastery" or, for a stream, "Novel"."""
    return scenario_id.removeprefix("Stream-").partition("-")[0]


def slug(kind: str) -> str:
    """Return the name of a kind's page, such as "warm-start" for "WarmStart"."""
    return re.sub(r"(?<=.)(?=[A-Z])", "-", kind).lower()


def descriptions(file: str, names: set[str]) -> dict[str, Table]:
    """Read a TOML file, which must describe exactly these names."""
    found = tomllib.loads((HERE / file).read_text("utf-8"))
    if missing := sorted(names - found.keys()):
        raise Undocumented(f"Describe {', '.join(missing)} in docs/scripts/{file}.")
    if unknown := sorted(found.keys() - names):
        raise Undocumented(f"docs/scripts/{file} describes {', '.join(unknown)}, which is unknown.")
    return found


def _value(value: Any) -> str:
    """Return a value as it is typed on the command line."""
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _assignments(options: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={_value(value)}`" for name, value in options.items())


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _learner(reference: Reference) -> str:
    parts = [
        f"`{reference.network}`",
        f"{_OPTIMISERS[reference.optimiser]} with learning rate {reference.lr:g}",
    ]
    if reference.optimiser == "sgd":
        parts.append(f"momentum {reference.sgd_momentum:g}")
    if reference.weight_decay:
        parts.append(f"weight decay {reference.weight_decay:g}")
    if reference.schedule == "cosine":
        parts.append("cosine decay of the learning rate")
    if reference.restart:
        parts.append("a new optimiser whenever the task or the data changes")
    return ", ".join(parts)


def _versions(example: str, ids: list[str]) -> list[Table]:
    """Group the ids that have the same defaults, and say how they differ from the example."""
    defaults, groups = seqbench.make(example).settings, defaultdict(list)
    for each in (example, *(each for each in ids if each != example)):
        scenario = seqbench.make(each)
        changed = {k: v for k, v in scenario.settings.items() if defaults.get(k, v) != v}
        known = scenario.registration
        groups[_assignments(changed), _learner(known.reference), known.superseded].append(each)
    return [
        {"ids": patterns(own), "changed": changed, "learner": learner, "superseded": superseded}
        for (changed, learner, superseded), own in groups.items()
    ]


def _scenario_options(example: str, ids: list[str]) -> list[Table]:
    """Return the example's options, followed by those that only other data sets have."""
    options: dict[str, Table] = {}
    for each in (example, *ids):
        rules = seqbench.make(each).rules
        for name, field in type(rules).model_fields.items():
            default, meaning = _value(getattr(rules, name)), _cell(field.description or "")
            row = {"name": name, "default": default, "meaning": meaning}
            options.setdefault(name, row | {"in_example": each == example})
    return list(options.values())


def _field_docstrings(kind: type) -> dict[str, str]:
    """Return the string that follows each annotated field in a class's source."""
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    return {
        ast.unparse(field.target): after.value.value
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _method_options(name: str, agent: Any, described: Table) -> Iterator[Table]:
    if _is_mechanism(agent):
        meanings = _field_docstrings(agent)
        defaults = {k: v for k, v in vars(agent()).items() if not k.startswith("_")}
    else:
        meanings = described.get("options", {})
        _spec, _seed, *parameters = inspect.signature(agent).parameters.values()
        defaults = {parameter.name: parameter.default for parameter in parameters}
    for option, default in defaults.items():
        if option not in meanings:
            raise Undocumented(f"Give the option {option} of {name} a docstring.")
        yield {"name": option, "default": _value(default), "meaning": _cell(meanings[option])}


def _is_mechanism(agent: Any) -> bool:
    return isinstance(agent, type) and issubclass(agent, Mechanism)


def _score(row: Table | None, with_interval: bool = True) -> str:
    if row is None:
        return "-"
    if row["censored"]:
        return f"{row['censored']} of 10 runs did not finish"
    form = ",.0f" if row["score"]["mean"] > 100 else ".3f"  # trials, or an accuracy or a loss
    mean, low, high = (format(row["score"][key], form) for key in ("mean", "low", "high"))
    return f"{mean} ({low} to {high})" if with_interval else mean


def _scores(name: str, boards: list[Table]) -> Iterator[Table]:
    """Yield the method's result on each board, beside that of training from scratch."""
    for board in boards:
        scratch = next((row for row in board["references"] if row["name"] == FROM_SCRATCH), None)
        main_metric = registrations()[board["scenario"]].family.measures[0]
        for row in board["rows"]:
            if row["agent"]["name"] == name:
                yield {
                    "scenario": board["scenario"],
                    "page": slug(kind_of(board["scenario"])),
                    "superseded": bool(board["superseded"]),
                    "metric": main_metric.name + (" ↓" if main_metric.lower_is_better else " ↑"),
                    "score": _score(row),
                    "scratch": _score(scratch, with_interval=False),
                    "options": _assignments(row["agent"]["options"]),
                }


def _rule_test(described: Table) -> str | None:
    """Return the file of the test that checks a method's rule, once that test is found in it."""
    if "rule_test" not in described:
        return None
    file, _, test = described["rule_test"].partition("::")
    if f"def {test}(" not in (ROOT / file).read_text("utf-8"):
        raise Undocumented(f"docs/scripts/methods.toml names {test}, which is not in {file}.")
    return file


def _compared_with_papers() -> set[str]:
    """Return the words in backticks in the tables of verified.md, which include method names."""
    page = DOCS / "verified.md"
    rows = re.findall(r"^\|.*", page.read_text("utf-8"), re.M) if page.exists() else []
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`(.+?)`", "\n".join(rows)))))


def pages() -> dict[Path, str]:
    """Return the text of every generated page, by its path."""
    templates = Environment(
        loader=FileSystemLoader(HERE),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["slug"] = slug
    boards = json.loads((ROOT / "leaderboards/boards/boards.json").read_bytes())["boards"]
    texts = {}

    def add(path: str, template: str, **values: Any) -> None:
        texts[DOCS / path] = templates.get_template(f"{template}.md.jinja").render(values)

    ids = defaultdict(list)
    for known in registrations().values():
        if known.package is None:
            ids[kind_of(known.id)].append(known.id)
    kinds = descriptions("scenarios.toml", set(ids))
    add("scenarios/README.md", "scenarios", kinds=kinds)
    for kind, described in kinds.items():
        ranked = (b["scenario"] for b in boards if kind_of(b["scenario"]) == kind)
        add(
            f"scenarios/{slug(kind)}.md",
            "scenario",
            kind=kind,
            described=described,
            options=_scenario_options(described["example"], ids[kind]),
            versions=_versions(described["example"], ids[kind]),
            ranked=list(dict.fromkeys(ranked)),
        )

    ours = {n: p for n, p in registered().items() if p.module.startswith("seqbench_baselines")}
    methods = descriptions("methods.toml", set(ours))
    compared = _compared_with_papers()
    add("methods/README.md", "methods", methods=methods)
    for name, described in methods.items():
        agent = ours[name].load()
        add(
            f"methods/{name}.md",
            "method",
            name=name,
            described=described,
            source=ours[name].module.replace("seqbench_", "").replace(".", "/") + ".py",
            mechanism=agent if _is_mechanism(agent) else None,
            learner_defaults=_assignments(getattr(agent, "learner_defaults", {})),
            options=list(_method_options(name, agent, described)),
            scores=list(_scores(name, boards)),
            rule_test=_rule_test(described),
            has_published_scores=name in compared,
        )
    return texts


def main() -> None:
    """Replace the generated pages."""
    texts = pages()
    for folder in FOLDERS:
        folder.mkdir(exist_ok=True)
        for old in folder.glob("*.md"):
            old.unlink()
    for path, text in texts.items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
