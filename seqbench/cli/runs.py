"""The commands for one run at a time: list, show, run, score and check."""

import json
from pathlib import Path
from typing import Annotated

import typer

import seqbench
from seqbench.cli.arguments import AGENT_HELP, AgentSet, Device, Folders, ScenarioId, Set
from seqbench.cli.settings import agent_options, parse_pairs
from seqbench.cli.stopping import stoppable
from seqbench.doors.agents import find_agent, registered
from seqbench.doors.naming import agent_folder, run_folder, scenario_folder
from seqbench.files import user_path
from seqbench.notices import log
from seqbench.records.groups import run_folders
from seqbench.records.record import FILE_NAME
from seqbench.reports.summary import summary
from seqbench.text import aligned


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
    print(*aligned([["option", "default", "meaning"], *rows], left=3), sep="\n")


def show(
    scenario: ScenarioId,
    out: Annotated[Path, typer.Option(help="The picture to write.")] = Path("sheet.png"),
    set_: Set = None,
) -> None:
    """Draw a sheet of labelled sample images."""
    made = seqbench.make(scenario, **parse_pairs(set_, "--set"))
    from seqbench.cli.sheets import save_sheet

    save_sheet(made, user_path(out))
    print(out)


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
    made, options = seqbench.make(scenario, **parse_pairs(set_, "--set")), agent_options(agent_set)
    if out is None:
        names = scenario_folder(made), agent_folder(find_agent(agent, options))
        out = run_folder(Path("runs"), *names, seed)
    out = user_path(out)
    with stoppable("Stopped. The same command resumes the run, if the agent has a state."):
        record = seqbench.run(
            made, agent, seed, agent_options=options, device=device, out=out, progress=True
        )
    print(summary(record))
    from seqbench.reports.curves import save_curves

    save_curves(record, out / "curves.png")
    log.info("Record: %s\nFigure: %s", out / FILE_NAME, out / "curves.png")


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

    with stoppable("Stopped."):
        found = findings(agent, made, agent_options(agent_set), device)
    print(*found, sep="\n")
    raise typer.Exit(int(any(finding.verdict == "FAILED" for finding in found)))


def score(
    folders: Folders,
    as_json: Annotated[
        bool,
        typer.Option("--json", help="Print JSON: an object for one run's folder, else a list."),
    ] = False,
) -> None:
    """Score finished runs from their records."""
    found = [path for folder in folders for path in run_folders(folder)]
    records = [seqbench.load(path) for path in dict.fromkeys(found)]
    if as_json:
        scores = [seqbench.score(record) for record in records]
        alone = found == [user_path(folders[0])]
        print(json.dumps(scores[0] if alone else scores, allow_nan=False))
    else:
        print(*map(summary, records), sep="\n\n\n")
