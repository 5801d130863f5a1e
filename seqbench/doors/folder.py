"""A run's folder: its checkpoint while it runs, its record when it is done."""

import io
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from pydantic import JsonValue

from seqbench.doors.state import pack, unpack
from seqbench.errors import InputError
from seqbench.files import atomic_write, cannot_write, remove_partials
from seqbench.records.record import CHECKPOINT_NAME, FILE_NAME, Record, load, require_format

_FORMAT = 1


@dataclass(frozen=True)
class Identity:
    """What makes two runs the same run."""

    scenario: str
    options: dict[str, JsonValue]
    seed: int
    data: str
    agent: str
    agent_options: dict[str, JsonValue]

    @staticmethod
    def of(record: Record) -> "Identity":
        agent, data = record.agent, record.data.fingerprint
        return Identity(
            record.scenario, record.options, record.seed, data, agent.name, agent.settings
        )


class Folder:
    def __init__(self, path: Path, identity: Identity) -> None:
        self.path, self._identity = path, identity
        self._checkpoint = path / CHECKPOINT_NAME

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is using {self.path}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise cannot_write(self.path, error) from None
        try:
            remove_partials(self._checkpoint)
            remove_partials(self.path / FILE_NAME)
            yield
        finally:
            lock.release()

    def finished(self) -> Record | None:
        if not (self.path / FILE_NAME).exists():
            return None
        record = load(self.path)
        self._require_same(Identity.of(record))
        return record

    def finish(self, record: Record) -> None:
        record.save(self.path)
        self._checkpoint.unlink(missing_ok=True)

    def save(self, progress: dict[str, Any], agent_state: Any) -> None:
        content = {
            "format": _FORMAT,
            "identity": asdict(self._identity),
            "progress": pack(progress),
        }
        buffer = io.BytesIO()  # torch would turn a full disk into an obscure RuntimeError
        torch.save(content | {"agent": pack(agent_state)}, buffer)
        with atomic_write(self._checkpoint) as file:
            file.write(buffer.getbuffer())

    def saved(self, device: torch.device) -> tuple[dict[str, Any], Any] | None:
        """The progress and the agent's state, if there is a checkpoint."""
        if not self._checkpoint.exists():
            return None

        def place(storage: Any, was_on: str) -> Any:
            return storage if "cpu" in (was_on, device.type) else storage.to(device=device)

        damaged = InputError(
            f"{self._checkpoint} is damaged, or is not a seqbench checkpoint. "
            "Delete it to start the run again, or choose another folder."
        )
        try:
            with zipfile.ZipFile(self._checkpoint) as archive:
                if archive.testzip():  # torch.load does not look at the checksums
                    raise damaged
            content = torch.load(self._checkpoint, map_location=place, weights_only=True)
            require_format(self._checkpoint, content["format"], _FORMAT)
            self._require_same(Identity(**content["identity"]))
            return unpack(content["progress"]), unpack(content["agent"])
        except InputError:
            raise
        except (*_UNREADABLE, zipfile.BadZipFile, pickle.UnpicklingError):
            raise damaged from None

    def _require_same(self, found: Identity) -> None:
        for name, wanted in asdict(self._identity).items():
            if (value := getattr(found, name)) != wanted:
                raise InputError(
                    f"{self.path} holds a different run ({name.replace('_', ' ')}: {value}, not "
                    f"{wanted}). Choose another folder, or delete this one."
                )


_UNREADABLE = (OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError)
