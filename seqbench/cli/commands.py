"""The commands. Each imports what is slow (torch, matplotlib) only when it runs."""

import hashlib
import json
import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import seqbench
from seqbench.cli.settings import literal, parse_pairs
from seqbench.doors.agents import agent_file, find_agent, registered
from seqbench.errors import InputError
from seqbench.records.record import FILE_NAME
from seqbench.reports.summary import summary, table

log = logging.getLogger("seqbench")
app = typer.Typer(
    help="A benchmark of whether a network gets better or worse at learning as tasks go by.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ScenarioId = Annotated[str, typer.Argument(metavar="SCENARIO", help="An id from `seqbench list`.")]
AGENT_HELP = "A registered name, package.module:Class or path/to/file.py:Class."
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An option of the scenario.")
]
AgentSet = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the agent.")
]
Device = Annotated[str, typer.Option(help="cpu, cuda, mps or auto.")]


def _agent_options(pairs: list[str] | None) -> dict[str, object]:
    return {key: literal(value) for key, value in parse_pairs(pairs, "--agent-set").items()}


@contextmanager
def _agent_running(if_stopped: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.warning(if_stopped)
        raise typer.Exit(130) from None
    except EOFError:  # Typer would take it for a closed prompt, and hide the agent's traceback
        traceback.print_exc()
        raise typer.Exit(1) from None


@app.command("list")
def list_(
    scenario: Annotated[str | None, typer.Argument(help="List this id's options instead.")] = None,
) -> None:
    """List the scenarios and agents, or the options of one scenario."""
    if scenario is None:
        print("Scenarios", *seqbench.scenario_ids(), sep="\n  ")
        print("\nAgents", *registered(), sep="\n  ")
        return
    rules = seqbench.make(scenario).rules
    rows = [
        [name, str(getattr(rules, name)), field.description or ""]
        for name, field in type(rules).model_fields.items()
    ]
    print(*table([["option", "default", "meaning"], *rows], left=3), sep="\n")


@app.command()
def show(
    scenario: ScenarioId,
    out: Annotated[Path, typer.Option(help="The picture to write.")] = Path("sheet.png"),
    set_: Set = None,
) -> None:
    """Draw a sheet of labelled sample images."""
    made = seqbench.make(scenario, **parse_pairs(set_, "--set"))
    from seqbench.cli.sheets import save_sheet

    save_sheet(made, out)
    print(out)


@app.command()
def run(
    scenario: ScenarioId,
    agent: Annotated[str, typer.Option(help=AGENT_HELP)],
    seed: Annotated[int, typer.Option(help="Fixes the order, the batches and the agent.")] = 0,
    set_: Set = None,
    agent_set: AgentSet = None,
    device: Device = "cpu",
    out: Annotated[
        Path | None, typer.Option(help="The run's folder. By default one is named under runs/.")
    ] = None,
) -> None:
    """Run an agent through a scenario. The same command resumes an unfinished run."""
    made, options = seqbench.make(scenario, **parse_pairs(set_, "--set")), _agent_options(agent_set)
    out = (out or _default_folder(made, agent, options, seed)).expanduser()
    with _agent_running("Stopped. The same command resumes the run, if the agent has a state."):
        record = seqbench.run(
            made, agent, seed, agent_options=options, device=device, out=out, progress=True
        )
    print(summary(record))
    from seqbench.reports.curves import save_curves

    save_curves(record, out / "curves.png")
    log.info("Record: %s\nFigure: %s", out / FILE_NAME, out / "curves.png")


def _default_folder(
    scenario: seqbench.Scenario, agent: str, given: dict[str, object], seed: int
) -> Path:
    def named(name: str, options: dict[str, object]) -> str:
        """Readable, and different for different options even where their spelling is lost."""
        text = ",".join([name, *(f"{key}={value}" for key, value in sorted(options.items()))])
        safe = re.sub(r"[^\w.,=-]", "_", text, flags=re.ASCII)[:100]
        return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"

    options: dict[str, object] = dict(scenario.options)
    if getattr(scenario.rules, "data", None):
        options["data"] = scenario.data.fingerprint[:8]
    maker, file = find_agent(agent, given), agent_file(agent)
    chosen: dict[str, object] = {key: maker.options[key] for key in given}
    if file:  # an edited agent must not be shown the result of its older self
        chosen["code"] = hashlib.sha256(file.read_bytes()).hexdigest()[:8]
    return Path("runs", named(scenario.id, options), named(maker.name, chosen), f"seed-{seed}")


@app.command()
def check(
    agent: Annotated[str, typer.Argument(help=AGENT_HELP)],
    scenario: Annotated[
        str, typer.Option(help="The id to try it on, which is shrunk to a few batches.")
    ] = "Mastery-Color-Small-v0",
    set_: Set = None,
    agent_set: AgentSet = None,
    device: Device = "cpu",
) -> None:
    """Check that an agent keeps the contract."""
    made = seqbench.make(scenario, **parse_pairs(set_, "--set"))
    from seqbench.doors.contract import findings

    with _agent_running("Stopped."):
        found = findings(agent, made, _agent_options(agent_set), device)
    print(*found, sep="\n")
    raise typer.Exit(int(any(finding.verdict == "FAILED" for finding in found)))


@app.command()
def score(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Runs, or folders with runs below them.")
    ],
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print JSON: an object for one run's folder, else a list."),
    ] = False,
) -> None:
    """Score finished runs from their records."""
    found = [path for folder in folders for path in _runs_in(folder)]
    records = [seqbench.load(path) for path in dict.fromkeys(found)]
    if as_json:
        scores = [seqbench.score(record) for record in records]
        print(json.dumps(scores[0] if found == folders[:1] else scores, allow_nan=False))
    else:
        print(*map(summary, records), sep="\n\n\n")


def _runs_in(folder: Path) -> list[Path]:
    if not folder.is_dir() or (folder / FILE_NAME).exists():
        return [folder]
    found = sorted(path.parent for path in folder.rglob(FILE_NAME))
    unfinished = sorted({path.parent for path in folder.rglob("checkpoint.pt")} - set(found))
    if not found:
        mend = "Repeat its command to finish the run." if unfinished else "Give a run's folder."
        raise InputError(f"There is no finished run in {folder}. {mend}")
    for path in unfinished:
        log.warning("Left out %s, which is not finished.", path)
    return found
