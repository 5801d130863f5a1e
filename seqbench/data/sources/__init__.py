"""The built-in data sources by name: rendered scenes, public data sets and the user's own.

The readers are imported only when data is loaded, since they import SciPy and Pillow.
"""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from seqbench.data.source import Source
from seqbench.memory import require_memory
from seqbench.options import Options

RENDERED_SETS = ("Textures", "Shapes")
PUBLIC_SETS = ("MNIST", "FashionMNIST", "CIFAR10", "CIFAR100", "SVHN")
_IN_WORDS = {
    "Textures": "rendered textures",
    "Shapes": "rendered shapes",
    "FashionMNIST": "Fashion-MNIST",
    "CIFAR10": "CIFAR-10",
    "CIFAR100": "CIFAR-100",
}

Side = Annotated[int, Field(ge=8, le=2048)]


class SceneOptions(Options):
    """The options of rendered scenes with several objects."""

    width: Side = 64
    """The width of the images, in pixels."""
    height: Side = 48
    """The height of the images, in pixels."""

    @model_validator(mode="after")
    def _a_batch_fits(self) -> Self:
        batch = min(self.batch_size, max(self.sizes.values()))
        n_bytes = max(batch, self.sizes.get("support", 0)) * 3 * self.width * self.height * 8
        require_memory(n_bytes, "One batch", "Lower batch_size, width or height.")
        return self


# Records do not hold the options that say where data lies or how it is read (`exclude=True`).
# They hold the fingerprint of the images and labels that were read.


class PublicOptions(Options):
    """The options of a public data set."""

    data_dir: Path | None = Field(None, exclude=True)
    """For a public data set, the folder that holds it. The default is seqbench's cache folder."""
    download: bool = Field(False, exclude=True)
    """Whether to download the files if they are missing."""


class OwnOptions(Options):
    """The options of the user's own data."""

    data: Any = Field(None, exclude=True, repr=False)
    """Your own images: a folder, a table of labels, an .npz file, a Dataset, or (train, test)."""
    image_size: Side = 32
    """Images are cropped to a square and resized to this side."""
    label_column: str | None = Field(None, exclude=True, coerce_numbers_to_str=True)
    """The table column, array or Dataset key with the classes, or "folder" for class folders."""
    fourth_channel: Literal["alpha", "ignore"] | None = Field(None, exclude=True)
    """`alpha` takes a fourth channel as transparency, `ignore` drops it. It is guessed if unset."""


def in_words(name: str) -> str:
    """Return a data set's name as a sentence would write it."""
    return _IN_WORDS.get(name, name)


def _call(module: str, function: str, options: Options, **more: Any) -> Any:
    return getattr(import_module(f"{__name__}.{module}"), function)(options, **more)


def public(name: str, by_content: bool = True) -> Source:
    """Return a public data set's source.

    With `by_content`, subsets are chosen after sorting the images by their content. Without it,
    they depend on the order in the files, as the v0 path ids require.
    """
    load = partial(_call, "public_sets", "public_data", name=name, by_content=by_content)
    pinned = partial(_call, "pinned", "blank_data", name=name) if by_content else None
    return Source(load, PublicOptions, "public", pinned=pinned)


def own(by_content: bool = True) -> Source:
    """Return the source of the user's own classes. `by_content` is as for `public`."""
    return Source(
        partial(_call, "own_data", "own_classes", by_content=by_content), OwnOptions, "own"
    )


SOURCES = {
    "Scenes": Source(
        partial(_call, "rendered", "scene_data"),
        SceneOptions,
        describe=partial(_call, "rendered", "scene_facts"),
    ),
    **{
        name: Source(partial(_call, "rendered", "single_data", name=name)) for name in RENDERED_SETS
    },
    "Solids": Source(partial(_call, "rendered", "solid_data")),
    **{name: public(name) for name in PUBLIC_SETS},
    "Custom": own(),
    "Attributes": Source(partial(_call, "own_data", "own_attributes"), OwnOptions, "own"),
}
