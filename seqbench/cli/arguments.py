"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from seqbench.usercode.loading import import_registering

AGENT_HELP = (
    "A registered name, package.module:Class or path/to/file.py:Class. Mechanisms combine with +."
)

ScenarioId = Annotated[str, typer.Argument(metavar="SCENARIO", help="An id from `seqbench list`.")]
Folders = Annotated[
    list[Path],
    typer.Argument(metavar="DIR...", help="Folders of runs, packs, or folders that contain them."),
]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An option of the scenario.")
]
AgentSet = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of the agent.")
]
Device = Annotated[str, typer.Option(help="cpu, cuda, mps or auto.")]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=1000,
        help="How many runs go at once. By default, enough to use all cores or GPUs.",
    ),
]


def _imported(files: list[Path] | None) -> list[Path] | None:
    import_registering(files or ())
    return files


Import = Annotated[
    list[Path] | None,
    typer.Option(
        "--import", metavar="FILE.py", help="A file that registers scenarios.", callback=_imported
    ),
]
