"""The folder of a run, which holds its checkpoint while it runs and its record afterwards."""

import io
import pickle
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout
from pydantic import JsonValue

from seqbench.errors import InputError
from seqbench.files import atomic_write, cannot_write, remove_partials
from seqbench.migrations.checkpoints import (
    becomes_mixed,
    earlier_defaults,
    implied_options,
    upgraded_checkpoint,
)
from seqbench.records.identity import AgentIdentity
from seqbench.records.record import CHECKPOINT_NAME, FILE_NAME, Record, load, require_format
from seqbench.runner.state import pack, unpack

_FORMAT = 3


@dataclass(frozen=True)
class Identity:
    """The facts that must all be equal for two runs to count as the same run."""

    scenario: str
    options: dict[str, JsonValue]
    seed: int
    data: str
    agent: AgentIdentity

    @staticmethod
    def of(record: Record) -> "Identity":
        """Return the identity of a finished run."""
        agent, data = AgentIdentity.of(record.agent), record.data.fingerprint
        return Identity(record.scenario, record.options, record.seed, data, agent)

    @staticmethod
    def unpacked(stored: dict[str, Any]) -> "Identity":
        """Return the identity that a checkpoint stores as a dict."""
        stored["agent"] = AgentIdentity(**stored["agent"])
        return Identity(**stored)

    def require_same(self, stored: "Identity", folder: Path) -> None:
        """Raise `InputError`, naming the first difference, unless `stored` is this run."""
        names = ("scenario", "options", "seed", "data")
        pairs = ((name, getattr(stored, name), getattr(self, name)) for name in names)
        differences = [f"{name}: {old}, not {new}" for name, old, new in pairs if old != new]
        if cause := next(iter(differences), None) or self.agent.difference(stored.agent):
            raise InputError(
                f"{folder} holds a different run ({cause}). Choose another folder, or delete it."
            )
        self.agent.notice_if_unchecked(stored.agent, folder)


@dataclass(frozen=True)
class Origin:
    """What a run keeps from the earlier release under which it began.

    Attributes:
        carried_options: The agent's options that reproduce the settings that the run began with.
        is_mixed: Whether a method's rule has been corrected since, so that the run uses both rules.
    """

    carried_options: dict[str, Any] = field(default_factory=dict)
    is_mixed: bool = False


class Saved(NamedTuple):
    """The contents of a checkpoint."""

    progress: dict[str, Any]
    agent_state: Any
    origin: Origin


class Folder:
    """The folder of one run.

    Args:
        path: The folder.
        identity: The identity of the run that the caller asks for.
        given: The names of the agent's options that the caller set.
        network: The name of the built-in learner's network, or None for any other agent.
    """

    def __init__(
        self, path: Path, identity: Identity, given: Collection[str], network: str | None
    ) -> None:
        self.path, self._identity, self._given, self._network = path, identity, given, network
        self._checkpoint = path / CHECKPOINT_NAME

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of the folder, and delete partial files left by a killed run."""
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
        """Return the run's record if it has finished. Refuse the record of a different run."""
        if not (self.path / FILE_NAME).exists():
            return None
        record = load(self.path)
        self._identity.require_same(Identity.of(record), self.path)
        return record

    def finish(self, record: Record) -> None:
        """Save the record, and delete the checkpoint."""
        record.save(self.path)
        self._checkpoint.unlink(missing_ok=True)

    def save(self, progress: dict[str, Any], agent_state: Any, origin: Origin) -> None:
        """Write a checkpoint. If that fails, the previous checkpoint is kept."""
        buffer = io.BytesIO()  # torch would turn a full disk into an obscure RuntimeError
        try:
            content = {
                "format": _FORMAT,
                **asdict(origin),
                "identity": asdict(self._identity),
                "progress": pack(progress),
                "agent": pack(agent_state),
            }
            torch.save(content, buffer)
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
            raise InputError(
                f"There is not enough memory to write {self._checkpoint}, which needs a copy of "
                "the agent's state. Any earlier checkpoint is intact. Free some memory, and start "
                "the run again to resume it."
            ) from None
        with atomic_write(self._checkpoint) as file:
            file.write(buffer.getbuffer())

    def saved(self, device: torch.device) -> Saved | None:
        """Return the checkpoint, if there is one."""
        if not self._checkpoint.exists():
            return None

        def cannot_load(where: object, error: Exception) -> InputError:
            reason = str(error).partition("\n")[0]
            return InputError(
                f"Cannot load {self._checkpoint} onto {where} ({reason:.200}). The checkpoint is "
                "not damaged, so keep it. Free some memory on the device, or use another device."
            )

        def place(storage: Any, was_on: str) -> Any:
            target = "cpu" if was_on == "cpu" else str(device)
            try:
                return torch.serialization.default_restore_location(storage, target)
            except RuntimeError as error:  # such as running out of its memory
                raise cannot_load(device, error) from None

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
            content = upgraded_checkpoint(content)
            stored = Identity.unpacked(content["identity"])
            origin = Origin(content["carried_options"], content["is_mixed"])
            if content["format"] < _FORMAT and self._network:
                stored, origin = self._of_earlier_learner(stored)
            if not content["progress"]:  # nothing was trained yet, so edited code may start here
                agent = self._identity.agent
                same_code = replace(stored.agent, code=agent.code, sources=agent.sources)
                stored = replace(stored, agent=same_code)
            self._identity.require_same(stored, self.path)
            return Saved(unpack(content["progress"]), unpack(content["agent"]), origin)
        except InputError:
            raise
        except PermissionError as error:  # on Windows, also while another program has it open
            raise InputError(
                f"Cannot read {self._checkpoint}: {error.strerror}. Keep it, check its "
                "permissions, and close any program that has it open."
            ) from None
        except (*_UNREADABLE, MemoryError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
            if _is_out_of_memory(error):
                raise cannot_load("cpu", error) from None
            raise damaged from None

    def _of_earlier_learner(self, stored: Identity) -> tuple[Identity, Origin]:
        """Return an old run's identity with today's defaults, and what it keeps from its own."""
        run, today = (stored.scenario, stored.agent.name, stored.agent.settings), self._identity
        defaults = earlier_defaults(*run, self._given)
        settings = dict(stored.agent.settings)
        # An option that the release did not have yet is at its default, unless it is given.
        unset = today.agent.settings.keys() - settings.keys() - set(self._given)
        settings |= {key: today.agent.settings.get(key) for key in (*defaults, *unset)}
        carried = defaults | implied_options(*run, self._network)
        origin = Origin(carried, becomes_mixed(*run, self._network))
        return replace(stored, agent=stored.agent.with_settings(settings)), origin


_UNREADABLE = (OSError, EOFError, LookupError, RuntimeError, TypeError, ValueError)


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Look through the chain of errors, since torch's writer raises another one while it closes."""
    if error is None:
        return False
    # For a lack of memory on the host, torch raises a plain RuntimeError.
    is_host = "DefaultCPUAllocator" in str(error) or "bad_alloc" in str(error)
    is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_host or is_typed or _is_out_of_memory(error.__context__)
