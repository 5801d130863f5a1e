"""The commands of the leaderboard: submit, validate, verify and leaderboard."""

import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seqbench.cli.arguments import AGENT_HELP, AgentSet, Device, Folders, Import, Workers
from seqbench.cli.settings import agent_options
from seqbench.cli.stopping import stoppable
from seqbench.errors import InputError, require_known, unknown
from seqbench.files import user_path, write_text
from seqbench.notices import log
from seqbench.reports.tables import headline_cell
from seqbench.text import labelled

if TYPE_CHECKING:
    from seqbench.leaderboard.entry import Opened

DataDir = Annotated[
    Path | None,
    typer.Option(help="The folder with the files of a public data set, if an entry uses one."),
]


def submit(
    folders: Folders,
    name: Annotated[str, typer.Option(help="The method's name on the boards.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The entry file to write.")],
    author: Annotated[
        list[str] | None, typer.Option(help="An author's name. Repeat it for each author.")
    ] = None,
    code: Annotated[str | None, typer.Option(help="The URL of the method's code.")] = None,
    code_version: Annotated[str | None, typer.Option(help="The code's commit or release.")] = None,
    tried: Annotated[int | None, typer.Option(help="How many configurations were tried.")] = None,
    track: Annotated[
        str,
        typer.Option(
            help="open or standard. By choosing standard, you declare that you follow its rules."
        ),
    ] = "open",
    passes: Annotated[
        float | None,
        typer.Option(
            help=(
                "For the standard track: the examples that go through the network for each trial. "
                "The built-in learner counts them itself."
            )
        ),
    ] = None,
    uses: Annotated[
        str | None,
        typer.Option(
            help="For the open track: what the method uses that the standard track forbids."
        ),
    ] = None,
    link: Annotated[
        bool, typer.Option("--link", help="Link to the records instead of copying them.")
    ] = False,
    data_dir: DataDir = None,
    import_: Import = None,
    tuning: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The folder that `seqbench tune` wrote, which lists the settings tried.",
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            help='Enter an unranked reference baseline with this name, such as "joint training".'
        ),
    ] = None,
) -> None:
    """Make a leaderboard entry from the runs of one agent on seeds 0 to 9."""
    from seqbench.leaderboard import submitting
    from seqbench.studies.tried import read_tuning

    tracks: dict[str, dict[str, Any]] = {
        "standard": {"keeps_rules": True, "passes_per_trial": passes},
        "open": {"uses": uses or "Not declared."},
    }
    require_known("track", track, tracks)
    if (uses if track == "standard" else passes) is not None:
        raise InputError("--passes is for --track standard, and --uses is for --track open.")
    about = {
        "name": name,
        "authors": author or [],
        "code": code,
        "code_version": code_version,
        "configurations_tried": tried,
        "tuning": read_tuning(user_path(tuning)) if tuning else None,
        "reference": reference,
        "track": {"name": track} | tracks[track],
    }
    opened = submitting.submit(folders, about, user_path(out), link, data_dir)
    given = {
        "--author": author,
        "--code": code,
        "--code-version": code_version,
        "--tried": tried or tuning,
    }
    if lacking := [
        flag for flag, value in (given | {"--uses": uses or track != "open"}).items() if not value
    ]:
        log.warning(
            "Some details of the entry will be blank on the boards. Before a pull request, give "
            "%s.",
            ", ".join(lacking),
        )
    _warn_of_missing_controls(opened)
    print(_scores(opened))


def _warn_of_missing_controls(opened: "Opened") -> None:
    from seqbench.leaderboard import collecting, rules, transfer

    ranked = [] if opened.entry.reference else opened.ranked
    lacking = [each for each in ranked if not transfer.own_control(each, opened.groups)]
    controls = collecting.shipped_controls({each.first.scenario for each in lacking})
    for runs in lacking:
        name = runs.first.scenario
        if name in controls and transfer.Transfer(runs, controls[name], None).lacks_control:
            options = rules.control_options(name)[-1]
            log.warning(
                "On %s the entry beats training from scratch, so it needs its own control to get a "
                "rank. Run the same agent and seeds with %s, and submit both sets of runs.%s",
                name,
                " ".join(f"--set {key}={value}" for key, value in options.items()),
                " The learner has been corrected since these runs, so repeat them too."
                * bool(runs.first.agent.earlier_rule),
            )


def _scores(opened: "Opened") -> str:
    from seqbench.metrics.aggregate import headline

    lines = [f"  {g.scenario}: {headline(g).name} {headline_cell(g)}" for g in opened.groups]
    return "\n".join(
        [f"{opened.path} is consistent, in the {opened.entry.track.name} track", *lines]
    )


def validate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Entries.")],
    data_dir: DataDir = None,
    import_: Import = None,
) -> None:
    """Check entries against the rules and recompute their scores, without running their code."""
    from seqbench.leaderboard.rules import Refused, open_valid

    status = 0
    for path in files:
        try:
            print(_scores(open_valid(user_path(path), data_dir)))
        except InputError as error:
            log.error("Error: %s", error)
            status = max(status, 1 if isinstance(error, Refused) else 2)
    raise typer.Exit(status)


def verify(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An entry.")],
    fresh: Annotated[bool, typer.Option("--fresh", help="Use new data and new seeds.")] = False,
    agent: Annotated[
        str | None,
        typer.Option(help=f"Where to find the entry's agent on this machine. {AGENT_HELP}"),
    ] = None,
    agent_set: AgentSet = None,
    scenario: Annotated[str | None, typer.Option(help="Rerun this id only.")] = None,
    workers: Workers = None,
    device: Device = "cpu",
    data_dir: DataDir = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
    note_in: Annotated[
        Path | None,
        typer.Option(help="For maintainers: the reruns.json in which to record a success."),
    ] = None,
    import_: Import = None,
) -> None:
    """Run an entry's agent again, and compare the results. This runs the entrant's code."""
    from seqbench.leaderboard import reruns, rules, verifying
    from seqbench.studies import local, tracking

    opened = rules.open_valid(user_path(file), data_dir)
    groups = [group for group in opened.groups if scenario in (None, group.first.scenario)]
    if not groups:
        raise unknown("scenario in the entry:", scenario, (r.scenario for r in opened.records))
    if note_in:
        reruns.read_reruns(note_in := user_path(note_in))
    agent = opened.entry.agent.name if agent is None else agent
    options = agent_options(agent_set)
    log.warning(
        "This runs the entrant's code, %s, with all your permissions. Read it first, or use a "
        "machine that you can throw away.",
        " and ".join(
            dict.fromkeys(labelled(agent, g.first.agent.options | options) for g in groups)
        ),
    )
    if sys.stdin and sys.stdin.isatty() and not yes:
        typer.confirm("Continue?", abort=True, err=True)

    with tempfile.TemporaryDirectory() as scratch, stoppable("Stopped."):
        planned = verifying.plan_reruns(groups, agent, options, fresh, Path(scratch), data_dir)
        jobs = [job for own in planned.values() for job in own]
        devices = local.devices_of_workers(device, workers, max(job.threads for job in jobs))
        if failures := tracking.follow(jobs, local.run_locally(jobs, devices)):
            log.error("%s", failures[0].log.read_text(errors="replace") if failures[0].log else "")
            print(
                f"FAILED  {len(failures)} of {len(jobs)} reruns raised an error, the first in "
                f"{failures[0].job}"
            )
            raise typer.Exit(1)
        verdicts = [
            verifying.judge(opened, group, own, fresh, data_dir) for group, own in planned.items()
        ]
    print(*verdicts, sep="\n")
    passed = all(verdict.passed for verdict in verdicts)
    if passed and note_in:
        reruns.add_reruns(note_in, verifying.as_reruns(opened, verdicts))
    raise typer.Exit(int(not passed))


def leaderboard(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="A folder of entries, or one entry's file.")
    ] = Path("leaderboards"),
    out: Annotated[
        Path | None,
        typer.Option(help="The folder to write. By default DIR/boards."),
    ] = None,
    baselines: Annotated[
        bool, typer.Option(help="Add the entries that come with seqbench, on the same scenarios.")
    ] = True,
    check: Annotated[
        bool,
        typer.Option("--check", help="Write nothing, and exit with 1 if a file is out of date."),
    ] = False,
    data_dir: DataDir = None,
    import_: Import = None,
) -> None:
    """Validate all entries, and write the boards as JSON, CSV, Markdown and a static page."""
    from seqbench.leaderboard import boards, collecting, entry, publishing, suite

    folder = user_path(folder)
    out = user_path(out or (folder.parent if folder.is_file() else folder) / "boards")
    rows = collecting.in_folder(folder, data_dir)
    rows += collecting.shipped({row.scenario for row in rows}, rows) if baselines else []
    made = boards.boards(rows, collecting.known_reruns(folder))
    files = publishing.files(made, suite.methods(rows))
    wanted = {out / name: text for name, text in (files | {"schema.json": entry.schema()}).items()}
    if not check:
        for path in (each for each in wanted if each.suffix in (".md", ".html")):
            if path.is_file() and publishing.TITLE not in path.read_text("utf-8", "replace")[:600]:
                raise InputError(
                    f"{path} exists and does not belong to a leaderboard. Choose another --out."
                )
        for path, text in wanted.items():
            write_text(path, text)
        print(out / "index.html")
        return
    stale = [
        path
        for path, text in wanted.items()
        if not path.is_file() or path.read_text("utf-8", "replace") != text
    ]
    for path in stale:
        log.error("%s is stale. Run `seqbench leaderboard`, and commit what it writes.", path)
    raise typer.Exit(int(bool(stale)))
