"""Processor settings that the learners train under."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


@cache
def keep_freed_memory() -> None:
    """Have glibc keep up to 512 MB of freed memory for reuse, in this whole process.

    By default it returns each step's activations to the system, and the next step faults them in.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 512 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on MPS some releases of PyTorch then get batch norm wrong."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


@contextmanager
def steady(device: torch.device, precision: str) -> Iterator[None]:
    """No TF32 for fp32 on a GPU, and no denormal numbers on the CPU.

    Weight decay drives unused weights to denormals, which would slow every later stage. PyTorch
    can flush them on the calling thread only.
    """
    if device.type == "cuda":
        cudnn, before = torch.backends.cudnn, torch.backends.cudnn.allow_tf32
        cudnn.allow_tf32 = before and precision != "fp32"
        try:
            yield
        finally:
            cudnn.allow_tf32 = before
        return
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
