"""Processor settings that the learners train under."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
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
    reduced = _reduced_precision(device) if precision == "fp32" else []
    was_flushing = sys.float_info.min / 2 == 0
    for owner, name, _ in reduced:
        setattr(owner, name, "ieee" if name == "fp32_precision" else False)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        for owner, name, before in reduced:
            if name == "fp32_precision":  # inherit it again, if that is how it had its value
                owner.fp32_precision = "none"
            if getattr(owner, name) != before:
                setattr(owner, name, before)


def _reduced_precision(device: torch.device) -> list[tuple[Any, str, Any]]:
    """Return the settings that let fp32 run as TF32 or bf16, as owner, attribute and value."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):  # before PyTorch 2.9
        owners = (backends.cudnn, backends.cuda.matmul) if device.type == "cuda" else ()
        return [(owner, "allow_tf32", True) for owner in owners if owner.allow_tf32]
    if device.type == "cuda":
        owners = (backends.cudnn.conv, backends.cuda.matmul)
    else:
        owners = (backends.mkldnn.conv, backends.mkldnn.matmul)
    found = ((owner, "fp32_precision", owner.fp32_precision) for owner in owners)
    return [each for each in found if each[2] not in ("none", "ieee")]
