"""Adding finished runs to a pack, and deleting their separate records afterwards."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from seqbench.errors import InputError
from seqbench.files import cannot_write, remove_partials
from seqbench.records.groups import Stored
from seqbench.records.packs import SUFFIX, read_pack, write_pack
from seqbench.records.reading import read_bytes
from seqbench.records.record import FILE_NAME


def pack(runs: list[Stored], out: Path, given: list[Path], remove: bool) -> tuple[int, int]:
    """Add the runs to the pack `out`, and return how many it holds and how many are new.

    The pack stores each run's path relative to its own folder. If some runs lie outside that
    folder, all paths are instead relative to the `given` folders in which the runs were found. With
    `remove`, each packed record's own file is deleted.
    """
    if not out.name.endswith(SUFFIX):
        raise InputError(f"Cannot write {out}. The name of a pack must end in {SUFFIX}.")
    out, homes = out.resolve(), [run.home for run in runs]
    root = out.parent
    if not all(home.is_relative_to(root) for home in homes):
        if remove:
            raise InputError(
                f"Some runs lie outside {root}, so their paths and the entries that link to them "
                "would lead nowhere. Put the pack in a folder above them all, or drop --remove."
            )
        root = Path(os.path.commonpath([*homes, *(each.resolve() for each in given)]))
    names = [(home.relative_to(root) / FILE_NAME).as_posix() for home in homes]

    with _locked(out):
        remove_partials(out)  # of an earlier command that was killed
        before = read_pack(out) if out.exists() else {}
        files = dict(before)
        for name, run in zip(names, runs, strict=True):
            _ = run.record  # a damaged one would make the whole pack unreadable
            if files.setdefault(name, run.content) != run.content:
                raise InputError(
                    f"{run.file} differs from another record that {out} would hold as {name}. "
                    "Nothing was changed. Delete the run that you do not want, or choose another "
                    "--out."
                )
        if files != before:
            write_pack(out, files)
        if remove:
            written = read_pack(out)
            for name, run in zip(names, runs, strict=True):
                if not run.packed:
                    _remove(root / name, written[name], root)
    return sum(Path(name).name == FILE_NAME for name in files), len(files) - len(before)


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """Allow one writer at a time, since a second would drop the runs that the first had added."""
    lock = FileLock(out.with_name(".packing.lock"))
    try:
        lock.acquire()
    except OSError as error:
        raise cannot_write(out, error) from None
    try:
        yield
    finally:
        lock.release()


def _remove(file: Path, packed: bytes, root: Path) -> None:
    """Delete a record that equals its packed copy, and any folders that this leaves empty."""
    if not file.exists() or read_bytes(file) != packed:
        return
    file.unlink()
    (file.parent / ".lock").unlink(missing_ok=True)  # a finished run has no more use for it
    with suppress(OSError):
        for folder in file.relative_to(root).parents[:-1]:
            (root / folder).rmdir()
