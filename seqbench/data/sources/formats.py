"""Readers of the public data sets' file formats.

torchvision's data sets cannot replace them. They read only one folder layout, cannot read a packed
file in place, and refuse a CIFAR or SVHN file whose checksum is not the published one. Only that
checksum protects their CIFAR reader from a pickle that runs code.
"""

import io
import math
import pickle
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


def read_idx(content: bytes, ndim: int) -> Bytes:
    """Return the array of bytes in an IDX file, which is the format of MNIST."""
    if content[:4] != bytes([0, 0, 8, ndim]):
        raise ValueError("not an IDX file of this kind")
    shape = struct.unpack_from(f">{ndim}I", content, 4)
    values = np.frombuffer(content, np.uint8, offset=4 + 4 * ndim)
    if len(values) != math.prod(shape):
        raise ValueError(f"it has {len(values):,} of {math.prod(shape):,} values")
    return values.reshape(shape)


class _ArraysOnly(pickle.Unpickler):
    """An unpickler that builds only arrays and plain values, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if f"{module}.{name}" not in (
            "_codecs.encode",
            "numpy._core.multiarray._reconstruct",
            "numpy._core.numeric._frombuffer",
            "numpy.dtype",
            "numpy.ndarray",
        ):
            raise ValueError(f"it holds a {module}.{name}")
        return super().find_class(module, name)


def read_cifar(content: bytes) -> tuple[Bytes, NDArray[np.integer]]:
    """Return the images [N, 3, 32, 32] and the labels of a CIFAR-10 or CIFAR-100 batch."""
    batch = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
    batch = {key.decode() if isinstance(key, bytes) else key: part for key, part in batch.items()}
    return batch["data"].reshape(-1, 3, 32, 32), np.array(
        batch.get("fine_labels", batch.get("labels"))
    )


def read_svhn(content: bytes) -> tuple[Bytes, NDArray[np.integer]]:
    """Return the images [N, 3, 32, 32] and the digits of an SVHN file."""
    from scipy.io import loadmat

    arrays = loadmat(io.BytesIO(content))
    digits = arrays["y"].reshape(-1).astype(np.int64)
    return arrays["X"].transpose(3, 2, 0, 1), np.where(digits == 10, 0, digits)  # 10 stands for 0
