"""Choosing the device, and the settings under which a run repeats on it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from seqbench.errors import InputError, unknown
from seqbench.notices import log


def _count(kind: str) -> int:
    if kind == "mps":
        return int(torch.backends.mps.is_available())
    return torch.cuda.device_count()


def _fault(device: torch.device) -> str | None:
    """Return why the device cannot compute, or None if it can.

    PyTorch counts a GPU even if its driver is too old, or if it has no kernels for it.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device=device) + 1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0].rstrip(".")
    return None


def find_device(name: str | torch.device) -> torch.device:
    """Return the device of this name. "auto" is the first GPU that works, or else the CPU."""
    kinds = ("cuda", "mps")
    if str(name) == "auto":
        for device in (torch.device(kind, 0) for kind in kinds if _count(kind)):
            if (fault := _fault(device)) is None:
                return device
            log.warning("Not using %s (%s).", device, fault)
        return torch.device("cpu")
    kind, _, index = str(name).lower().partition(":")
    if kind not in ("cpu", *kinds) or not (index or "0").isdecimal():
        raise unknown("device", str(name), ("cpu", *kinds, "auto"))
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= _count(kind):
        raise InputError(f"PyTorch finds no device {name} on this machine. Use cpu or auto.")
    return torch.device(kind, int(index or 0))


def require_working(device: torch.device) -> torch.device:
    """Return the device, or raise `InputError` if PyTorch cannot compute on it."""
    if device.type != "cpu" and (fault := _fault(device)):
        raise InputError(f"PyTorch cannot use {device} ({fault}). Update its driver, or use cpu.")
    return device


def wait_for(device: torch.device) -> None:
    """Wait until the work that is queued on the device is done."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    elif device.type == "mps":
        torch.mps.synchronize()


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Make cuDNN use deterministic algorithms, and leave its other settings as they are."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark, cudnn.deterministic
    if device.type == "cuda":
        cudnn.benchmark, cudnn.deterministic = False, True
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.deterministic = before
