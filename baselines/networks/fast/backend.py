"""Processor settings that the learners train under."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch


def has_native_bf16(device: torch.device) -> bool:
    """Return whether bf16 is fast on the device. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on MPS some releases of PyTorch then get batch norm wrong."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


@contextmanager
def steady(device: torch.device, precision: str) -> Iterator[None]:
    """Compute fp32 in full precision and flush denormal numbers, then restore the user's settings.

    Weight decay drives unused weights to denormals, which would slow every later stage on the CPU.
    PyTorch can flush them on the calling thread only.
    """
    was_flushing = sys.float_info.min / 2 == 0
    changed = _use_full_precision(device) if precision == "fp32" else []
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        for owner, name, before in reversed(changed):
            if name == "fp32_precision":  # inherit it again, if that is how it had its value
                owner.fp32_precision = "none"
            if name == "allow_tf32" or owner.fp32_precision != before:
                setattr(owner, name, before)


def _use_full_precision(device: torch.device) -> list[tuple[Any, str, Any]]:
    """Stop fp32 from running as TF32 or bf16. Return the owner, name and old value of each change.

    PyTorch 2.9 added `fp32_precision` beside `allow_tf32`, and raises if it reads the older flag
    while the two disagree. So that flag is changed first, wherever it can still be read.
    """
    backends: Any = torch.backends
    changed: list[tuple[Any, str, Any]] = []
    for owner in (backends.cudnn, backends.cuda.matmul) if device.type == "cuda" else ():
        with suppress(RuntimeError):
            if owner.allow_tf32:
                owner.allow_tf32 = False
                changed.append((owner, "allow_tf32", True))
    if not hasattr(backends, "fp32_precision"):
        return changed
    on_gpu = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
    on_cpu = backends.mkldnn.conv, backends.mkldnn.matmul
    for owner in on_gpu if device.type == "cuda" else on_cpu:
        if (before := owner.fp32_precision) not in ("none", "ieee"):
            owner.fp32_precision = "ieee"
            changed.append((owner, "fp32_precision", before))
    return changed
