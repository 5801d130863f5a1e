"""Describing the values of tensors so that those which share memory still do so when restored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqbench_baselines.state.contents import Entry, Name


class Storages:
    """Stores the values of each storage once, and describes other tensors as views of it.

    A tensor or array is "in place" if it is still in the memory that it had when the run began.

    Args:
        weights: The network's state dict. An entry refers to its keys instead of repeating values.
        device: The device of the run.
    """

    def __init__(self, weights: Mapping[str, Any], device: torch.device) -> None:
        self._device = device
        self._keys = {memory_view(v): key for key, v in weights.items() if isinstance(v, Tensor)}
        self._tensors: list[tuple[Name, Tensor, bool, str]] = []
        self._owners: dict[tuple[int, torch.dtype], Name] = {}  # the first tensor on each storage
        self._spans: list[tuple[int, int, bool, str]] = []  # of memory: start, end, in place, where

    def add_tensor(self, name: Name, tensor: Tensor, at_first: Tensor | None, place: str) -> None:
        """Add a tensor. `at_first` is its data when the run began, if it existed then."""
        data = tensor.detach()
        in_place = at_first is not None and memory_view(data) == memory_view(at_first)
        self._tensors.append((name, data, in_place, place))

    def add_array(self, array: np.ndarray, in_place: bool, place: str) -> None:
        """Note the memory that an array occupies, so that `overlap` can check it."""
        if array.size:
            reaches = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
            start = array.ctypes.data + sum(each for each in reaches if each < 0)
            end = start + sum(map(abs, reaches)) + array.itemsize
            self._spans.append((start, end, in_place, place))

    def describe(self) -> dict[Name, Entry]:
        """Return each tensor's entry. Memory that the run began with is restored where it is."""
        in_place_first = sorted(self._tensors, key=lambda each: not each[2])
        return {each[0]: self._entry(*each) for each in in_place_first}

    def overlap(self) -> tuple[str, str] | None:
        """Return two places whose memory overlaps in a way that `describe` has not captured."""
        reach, reach_in_place, reach_place = 0, True, ""  # of the span that ends last so far
        for start, end, in_place, place in sorted(self._spans):
            if start < reach and not (in_place and reach_in_place):
                return reach_place, place
            if end > reach:
                reach, reach_in_place, reach_place = end, in_place, place
        return None

    def _entry(self, name: Name, data: Tensor, in_place: bool, place: str) -> Entry:
        entry: Entry = {"in_place": True} if in_place else {}
        if data.is_cpu and self._device.type != "cpu":
            entry["on_host"] = True
        if data.layout != torch.strided or not (storage := data.untyped_storage()).data_ptr():
            return entry | {"values": data}
        view = [*data.shape], [*data.stride()], data.storage_offset()
        owner = self._owners.setdefault((storage.data_ptr(), data.dtype), name)
        if owner != name:
            return entry | {"shares": owner, "view": view}
        self._spans.append(
            (storage.data_ptr(), storage.data_ptr() + storage.nbytes(), in_place, place)
        )
        if data.nbytes == storage.nbytes() and 0 not in data.stride():
            return entry | {"values": self._keys.get(memory_view(data), data)}
        return entry | {"values": whole_storage(data), "view": view}


def whole_storage(data: Tensor) -> Tensor:
    """Return a flat view of all the memory that the tensor is a part of."""
    return data.as_strided([data.untyped_storage().nbytes() // data.itemsize], [1], 0)


def memory_view(data: Tensor) -> tuple[Any, ...]:
    """Return a value that two tensors share only if they view the same memory in the same way."""
    if data.layout != torch.strided:
        return (id(data),)
    return data.data_ptr(), data.dtype, data.shape, data.stride()
