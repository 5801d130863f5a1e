"""Reading a study file. docs/studies.md describes the format."""

import io
import math
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from seqbench.engine.scenario import checked_seed
from seqbench.errors import InputError, unknown
from seqbench.files import user_path
from seqbench.records.reading import read_bytes
from seqbench.usercode.loading import import_registering

MOST_RUNS = 100_000
_MAX_BYTES = 2**20
_KEYS = ("scenario", "options", "agent", "agent_options", "seeds")
_RANGE = re.compile(r"(\d{1,10})(?:\s*(?:-|–|\.\.)\s*(\d{1,10}))?", re.ASCII)

OptionValues = dict[str, list[Any]]  # each option's values
Choice = tuple[str, dict[str, Any]]  # a name and its options


@dataclass(frozen=True)
class Grid:
    """All combinations of some scenarios, their options, agents, their options, and seeds."""

    scenarios: list[str]
    options: list[OptionValues]
    agents: list[str]
    agent_options: list[OptionValues]
    seeds: list[range]

    @staticmethod
    def of_one(
        scenario: str,
        options: dict[str, Any],
        agent: str,
        agent_options: dict[str, Any],
        seeds: Any,
    ) -> "Grid":
        """Return the grid of one scenario and one agent. An option that is a list is one value."""
        own, agents = ({k: [v] for k, v in each.items()} for each in (options, agent_options))
        return Grid([scenario], [own], [agent], [agents], [*_seeds(str(seeds).strip("[]"))])

    def size(self) -> int:
        """Return the number of runs."""
        sets = (
            sum(math.prod(map(len, table.values())) for table in tables)
            for tables in (self.options, self.agent_options)
        )
        return len(self.scenarios) * len(self.agents) * math.prod(sets) * sum(map(len, self.seeds))

    def scenario_choices(self) -> Iterator[Choice]:
        """Yield each scenario id with each combination of its options."""
        return _choices(self.scenarios, self.options)

    def agent_choices(self) -> Iterator[Choice]:
        """Yield each agent with each combination of its options."""
        return _choices(self.agents, self.agent_options)


def _choices(names: list[str], tables: list[OptionValues]) -> Iterator[Choice]:
    for name, table in product(names, tables):
        for values in product(*table.values()):
            yield name, dict(zip(table, values, strict=True))


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file that the user wrote."""
    content = read_bytes(path, _MAX_BYTES)
    try:
        return tomllib.loads(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read())
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text, which TOML must be. Save it as UTF-8."
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML ({error!s:.200}). Correct it.") from None


def read_study(path: Path) -> list[Grid]:
    """Return the grids of a study file, after importing the Python files that it names."""
    study = read_toml(path)
    shared = {key: value for key, value in study.items() if key not in ("runs", "import")}
    for key in shared.keys() - _KEYS:
        raise unknown(f"key in {path}:", key, [*_KEYS, "runs", "import"])
    if "import" in study:
        import_registering(
            path.parent / user_path(each) for each in _names(study["import"], "import")
        )
    parts = _listed(study.get("runs", {}), f"runs in {path}")
    grids = []
    for number, part in enumerate(parts, 1):
        try:
            grids.append(_grid(shared, part))
        except InputError as error:
            raise placed(error, path, number, len(parts)) from None
    if (size := sum(grid.size() for grid in grids)) > MOST_RUNS:
        count = f"{size:,}" if size < 10**15 else "too many"
        raise InputError(
            f"{path} asks for {count} runs, and the limit is {MOST_RUNS:,}. Every list multiplies "
            "the grid: shorten them, or split the study."
        )
    return grids


def placed(error: InputError, path: Path, number: int, n_grids: int) -> InputError:
    """Return the error with the study file, and the number of its grid, in front of the message."""
    where = f"{path}, [[runs]] number {number}" if n_grids > 1 else path
    return InputError(f"{where}: {error}")


def _grid(shared: dict[str, Any], own: Any) -> Grid:
    if not isinstance(own, dict):
        raise InputError("runs must be tables. Begin each with the line [[runs]].")
    for key in own.keys() - _KEYS:
        raise unknown("key", key, _KEYS)
    given = shared | own
    for key in ("scenario", "agent", "seeds"):
        if key not in given:
            raise InputError(f"The key {key} is missing. Give it before any [table] of options.")
    scenarios, agents = (_names(given[key], key) for key in ("scenario", "agent"))
    parts = {part.strip() for agent in agents for part in agent.split("+")}
    parts |= {part.rpartition(":")[2] for part in parts}
    options, agent_options = (
        [base | table for base in _tables(shared, key, parts) for table in _tables(own, key, parts)]
        for key in ("options", "agent_options")
    )
    seeds = [each for part in _listed(given["seeds"], "seeds") for each in _seeds(part)]
    return Grid(scenarios, options, agents, agent_options, seeds)


def _listed(value: Any, key: str) -> list[Any]:
    if value == []:
        raise InputError(f"The list of {key} is empty, which would leave no runs. Give a value.")
    return value if isinstance(value, list) else [value]


def _names(value: Any, key: str) -> list[str]:
    names = _listed(value, key)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{key} must be a name in quotes, or a list of them.")
    return [name.strip() for name in names]


def _tables(given: dict[str, Any], key: str, parts: set[str]) -> list[OptionValues]:
    tables = _listed(given.get(key, {}), key)
    if len(tables) > math.isqrt(MOST_RUNS) or not all(isinstance(t, dict) for t in tables):
        raise InputError(
            f"{key} must be a table such as {{ a = [1, 2] }}, or a short list of them."
        )
    flat = [_dotted(table, parts) for table in tables]
    return [{name: _listed(value, name) for name, value in table.items()} for table in flat]


def _dotted(table: dict[str, Any], parts: set[str]) -> dict[str, Any]:
    """Flatten the options of mechanisms, since TOML reads `replay.capacity = 5` as nested."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        is_part = name in parts and isinstance(value, dict)
        flat |= {f"{name}.{key}": each for key, each in value.items()} if is_part else {name: value}
    return flat


def parse_seeds(seeds: Any, most: int) -> list[int]:
    """Return the sorted seeds that a number, a text such as "0-9" or an iterable names."""
    is_one = isinstance(seeds, str) or not isinstance(seeds, Iterable)
    parts = [str(seeds).strip("[]")] if is_one else [*islice(seeds, most + 1)]
    ranges = [each for part in parts for each in _seeds(part)]
    if not 0 < sum(map(len, ranges)) <= most:
        raise InputError(f"Give at least one seed, and at most {most:,}.")
    listed = sorted(chain(*ranges))
    if len({*listed}) < len(listed):
        raise InputError("A seed is given twice. Give each seed once.")
    return listed


def _seeds(value: Any) -> Iterator[range]:
    for part in str(value).split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise InputError(
                f'The seeds {value!r:.80} are not understood. Write 3, [0, 1, 2] or "0-9".'
            )
        yield range(int(match[1]), checked_seed(int(match[2] or match[1])) + 1)
