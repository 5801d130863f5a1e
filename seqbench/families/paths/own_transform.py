"""A path's transformation that the user supplies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from seqbench.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class OwnTransform:
    """A user's function of (images, severity), with a label that identifies its code."""

    label: str  # its name and the digest of its code, as records store it
    function: Callable[[Tensor, float], Any] = field(compare=False)

    @staticmethod
    def of(given: Any) -> OwnTransform:
        """Return the transformation for a function, or for a "file.py:function" reference."""
        from seqbench.usercode.loading import file_of, load_object, short_name
        from seqbench.usercode.versions import Version, files_digest

        is_named = isinstance(given, str) and given.rpartition(":")[0]
        function = load_object(given) if is_named else given
        if not callable(function):
            raise InputError("Give a function of (images, severity), or path/to/file.py:function.")
        if file := file_of(given):
            return OwnTransform(f"{short_name(given)}@{files_digest([file])}", function)
        named = getattr(function, "func", function)  # of a partial
        name = getattr(named, "__name__", type(named).__name__)
        return OwnTransform(f"{name}@{Version(function).identifier}", function)

    def __call__(self, images: Tensor, severity: float, key: int) -> Tensor:
        """Apply the function with random generators seeded by `key`, and clip to 0..1."""
        import torch

        from seqbench.data.generators import Generators

        with Generators(images.device).seeded("transform", key), torch.no_grad():
            changed = self.function(images, severity)
        is_tensor = isinstance(changed, torch.Tensor) and changed.is_floating_point()
        if not (is_tensor and changed.shape == images.shape and changed.isfinite().all()):
            raise InputError(
                f"The transformation {self.label} must return a finite float tensor of the "
                f"images' shape, {list(images.shape)}."
            )
        if changed.abs().mean() > 4:
            raise InputError(f"The transformation {self.label} must keep the scale of 0 to 1.")
        return changed.to(images).clamp(0, 1)
