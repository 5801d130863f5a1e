"""A run's folder: its checkpoint while it runs, its record when it is done."""

import io
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from pydantic import JsonValue

from seqbench.errors import InputError
from seqbench.files import atomic_write, cannot_write, remove_partials
from seqbench.records.identity import AgentIdentity
from seqbench.records.record import CHECKPOINT_NAME, FILE_NAME, Record, load, require_format
from seqbench.runner.state import pack, unpack

_FORMAT = 2


@dataclass(frozen=True)
class Identity:
    """What makes two runs the same run."""

    scenario: str
    options: dict[str, JsonValue]
    seed: int
    data: str
    agent: AgentIdentity

    @staticmethod
    def of(record: Record) -> "Identity":
        agent, data = AgentIdentity.of(record.agent), record.data.fingerprint
        return Identity(record.scenario, record.options, record.seed, data, agent)

    @staticmethod
    def unpacked(stored: dict[str, Any]) -> "Identity":
        agent = stored["agent"]
        if isinstance(agent, str):  # format 1
            agent = {"name": agent, "settings": stored.pop("agent_options")}
        stored["agent"] = AgentIdentity(**agent)
        return Identity(**stored)

    def require_same(self, stored: "Identity", folder: Path) -> None:
        names = ("scenario", "options", "seed", "data")
        pairs = ((name, getattr(stored, name), getattr(self, name)) for name in names)
        differences = [f"{name}: {old}, not {new}" for name, old, new in pairs if old != new]
        if cause := next(iter(differences), None) or self.agent.difference(stored.agent):
            raise InputError(
                f"{folder} holds a different run ({cause}). Choose another folder, or delete it."
            )
        self.agent.notice_if_unchecked(stored.agent, folder)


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
        self._identity.require_same(Identity.of(record), self.path)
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

        def no_room(where: object, error: Exception) -> InputError:
            reason = str(error).partition("\n")[0]
            return InputError(
                f"Cannot load {self._checkpoint} onto {where} ({reason:.200}). The checkpoint is "
                "sound: keep it, and free the device or use another."
            )

        def place(storage: Any, was_on: str) -> Any:
            target = "cpu" if was_on == "cpu" else str(device)
            try:
                return torch.serialization.default_restore_location(storage, target)
            except RuntimeError as error:  # such as running out of its memory
                raise no_room(device, error) from None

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
            stored = Identity.unpacked(content["identity"])
            if not content["progress"]:  # no training is lost if corrected code starts again
                agent = self._identity.agent
                same_code = replace(stored.agent, code=agent.code, sources=agent.sources)
                stored = replace(stored, agent=same_code)
            self._identity.require_same(stored, self.path)
            return unpack(content["progress"]), unpack(content["agent"])
        except InputError:
            raise
        except PermissionError as error:  # on Windows, also while another program has it open
            raise InputError(
                f"Cannot read {self._checkpoint}: {error.strerror}. Keep it, check its "
                "permissions, and close any program that has it open."
            ) from None
        except (*_UNREADABLE, zipfile.BadZipFile, pickle.UnpicklingError) as error:
            if "DefaultCPUAllocator" in str(error):  # torch has no type for the host's lack of room
                raise no_room("cpu", error) from None
            raise damaged from None


_UNREADABLE = (OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError)
