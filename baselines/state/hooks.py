"""The tables in which torch keeps hooks. Their keys are numbers that differ in each process."""

import gc
from collections import OrderedDict
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

TENSOR_REGISTRATIONS = ("register_hook", "register_post_accumulate_grad_hook")


def hook_tables(holder: Any) -> list[OrderedDict[int, Any]]:
    """Return the tables of a module, an optimiser or a tensor, or those that a handle refers to."""
    if isinstance(holder, nn.Module | Optimizer):
        found = [each for name, each in vars(holder).items() if name[0] == "_" and "hook" in name]
    elif isinstance(holder, Tensor):  # torch has no public way to list these
        found = [*{id(each): each for each in gc.get_referents(holder)}.values()]
    elif isinstance(holder, RemovableHandle):
        found = [reference() for reference in (holder.hooks_dict_ref, *holder.extra_dict_ref)]
    else:
        return []
    return [each for each in found if type(each) is OrderedDict]


def tensor_hook_table(tensor: Tensor, registration: str) -> Any:
    """Return the table that this method of the tensor adds hooks to, also if it is frozen."""
    was_trained = tensor.requires_grad
    with getattr(tensor.requires_grad_(), registration)(lambda _: None) as handle:
        table = handle.hooks_dict_ref()
    tensor.requires_grad_(was_trained)
    return table


def new_hook_key() -> int:
    """Return a key that no hook of this process has."""
    return RemovableHandle(OrderedDict()).id


def make_handle(key: int, tables: list[Any]) -> RemovableHandle:
    """Return a handle that removes the hook with this key from the tables."""
    handle = RemovableHandle(tables[0] if tables else OrderedDict(), extra_dict=tables[1:])
    handle.id = key
    return handle
