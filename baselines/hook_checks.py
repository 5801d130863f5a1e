"""Refusing a mechanism that the learner would silently not use as its author meant."""

import difflib
import dis
import inspect
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from seqbench import InputError, copy_module
from seqbench_baselines.mechanism import HOOKS, Mechanism, overrides

# What agents and other libraries call these hooks.
_OTHER_NAMES = {
    "setup": "on_train_start before_training on_fit_start",
    "make_optimiser": "configure_optimizers get_optimizer",
    "begin_stage": "begin_task start_task before_task on_task_start on_task_begin start_stage "
    "before_stage on_stage_start on_task_change before_training_exp",
    "change_batch": "before_forward before_batch on_batch_start before_training_iteration",
    "compute_gradient": "learn observe step train_step training_step backward gradient",
    "change_loss": "loss compute_loss criterion loss_fn",
    "penalty": "before_backward regulariser regularizer regularisation regularization",
    "before_step": "after_backward before_update pre_step on_before_optimizer_step",
    "after_step": "after_update post_step on_step on_step_end after_batch on_batch_end "
    "after_training_iteration",
    "remaining_batches": "before_check",
    "end_stage": "end_task after_task on_task_end after_stage on_stage_end after_training_exp",
    "evaluated_network": "predict forward evaluate eval_network",
    "adapted_networks": "adapted",
}
_MEANT = {hook: hook for hook in HOOKS} | {
    name: hook for hook, names in _OTHER_NAMES.items() for name in names.split()
}


def checked_copies(mechanisms: Sequence[Any] | Mapping[str, Any]) -> tuple[list[str], list[Any]]:
    """Return the mechanisms' names, and a new instance or a copy of each."""
    given = mechanisms.values() if isinstance(mechanisms, Mapping) else mechanisms
    made = [each() if isinstance(each, type) else copy_module(each) for each in given]
    for each in made:
        if not isinstance(each, Mechanism):
            raise InputError(f"{type(each).__name__} is not a seqbench_baselines.Mechanism.")
        require_usable_hooks(each)
    names = mechanisms if isinstance(mechanisms, Mapping) else (type(m).__name__ for m in made)
    return [*names], made


def require_usable_hooks(mechanism: Mechanism) -> None:
    """Raise `InputError` for a hook with the wrong arguments, or a method meant as a hook."""
    name = type(mechanism).__name__
    for hook in HOOKS:
        if overrides(mechanism, hook):
            _require_arguments(mechanism, hook)
    own_classes = [kind for kind in type(mechanism).__mro__ if kind not in Mechanism.__mro__]
    members = {key: value for kind in own_classes[::-1] for key, value in vars(kind).items()}
    functions = {
        key: inspect.unwrap(function)
        for key, value in members.items()
        if isinstance(function := getattr(value, "fget", value), FunctionType)
    }
    for method in functions.keys() - set(HOOKS):
        if method.startswith("_") or isinstance(members[method], property):
            continue
        others = (each.__code__ for key, each in functions.items() if key != method)
        if any(method in _own_attributes(code) for code in others):
            continue  # a helper that the mechanism calls itself
        for close in difflib.get_close_matches(method.lower(), _MEANT, n=1, cutoff=0.85):
            raise InputError(
                f"{name} has a method {method}(), which the learner would never call. If you meant "
                f"the hook {_signature(_MEANT[close])}, use that. If it is a helper, begin its "
                "name with an underscore."
            )


def _require_arguments(mechanism: Mechanism, hook: str) -> None:
    try:
        inspect.signature(getattr(mechanism, hook)).bind(*_arguments(hook))
    except TypeError:
        raise InputError(
            f"{type(mechanism).__name__}.{hook} does not fit the hook of that name. Define it as "
            f"{_signature(hook)}, or give it another name."
        ) from None


def _arguments(hook: str) -> list[str]:
    return [*inspect.signature(getattr(Mechanism, hook)).parameters][1:]


def _signature(hook: str) -> str:
    return f"{hook}({', '.join(['self', *_arguments(hook)])})"


def _own_attributes(code: CodeType) -> Iterator[str]:
    """Yield each name that the code reads as `self.name`."""
    steps = [*dis.get_instructions(code)]
    for loaded, read in pairwise(steps):
        # From Python 3.13 on, one instruction may load two variables.
        last = loaded.argval[-1] if isinstance(loaded.argval, tuple) and loaded.argval else None
        if "self" in (loaded.argval, last) and read.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield read.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _own_attributes(constant)
