"""Sheets of labelled sample images, for `seqbench show`."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from seqbench.data.render import Renderer
from seqbench.data.scenes import describe_scenes
from seqbench.data.severity import Severity
from seqbench.data.streams import Stream
from seqbench.data.transforms import degrade
from seqbench.errors import InputError
from seqbench.features import COLORS, SHAPES, TEXTURES
from seqbench.files import atomic_write
from seqbench.scenarios.options import PathOptions, SceneOptions
from seqbench.scenarios.paths import severities
from seqbench.scenarios.scenario import Scenario

_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_MOST_SEVERITIES = 17


def save_sheet(scenario: Scenario, path: Path) -> None:
    kind = path.suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise InputError(f"Cannot write {path}. End the name in one of: {', '.join(_FORMATS)}.")
    figure = sheet(scenario)
    with atomic_write(path) as file:
        figure.savefig(file, format=kind, dpi=120)


def sheet(scenario: Scenario) -> Figure:
    rules = scenario.rules
    figure = _scenes(rules) if isinstance(rules, SceneOptions) else _path(scenario)
    figure.suptitle(scenario.id)
    return figure


def _scenes(rules: SceneOptions) -> Figure:
    """The first training scenes. They are drawn here, so as not to wait for the whole set."""
    scenes = describe_scenes(12, rules.data_seed, "train")
    pictures = Renderer(scenes.frame, rules.width, rules.height).draw(scenes)
    figure = Figure(figsize=(12, 10), layout="constrained")
    for n, axes in enumerate(figure.subplots(3, 4).flat):
        left_to_right = np.argsort(scenes.centres[n, : scenes.count[n], 0])
        names = [
            f"{list(COLORS)[color]} {SHAPES[shape]}, {TEXTURES[texture]}"
            for color, shape, texture in scenes.features[n, left_to_right]
        ]
        axes.imshow(pictures[n].transpose(1, 2, 0), interpolation="nearest")
        axes.set_xlabel("\n".join(names), fontsize=9, loc="left")
        axes.set(xticks=[], yticks=[])
    figure.supxlabel("Objects are listed from left to right.", fontsize=9)
    return figure


def _path(scenario: Scenario) -> Figure:
    """One image of each class, then one image under each transformation, then along the path."""
    rules, data = scenario.rules, scenario.data
    assert isinstance(rules, PathOptions)
    train = data.splits["train"]
    classes, firsts = (each[:10] for each in np.unique(train.labels[:, 0], return_index=True))
    images = torch.from_numpy(train.pixels[firsts]) / 255
    example = images[int(images.diff(dim=3).abs().mean((1, 2, 3)).argmax())]  # the most detailed

    def seen(severity: Severity) -> torch.Tensor:
        reach = severity.offsets(Stream("sheet"), 1000, *example.shape[1:])
        typical = None if reach is None else torch.from_numpy(reach.max(0, keepdims=True) // 2)
        return degrade(example[None], severity, typical)[0]

    def thinned(n: int) -> list[int]:
        return np.linspace(0, n - 1, min(n, _MOST_SEVERITIES)).round().astype(int).tolist()

    named = [(image, data.classes[c][:16]) for image, c in zip(images, classes, strict=True)]
    rows = {"classes": named[:5]} | ({"more classes": named[5:]} if named[5:] else {})
    steps = max(rules.steps, 5)
    for name in Severity._fields:
        fade = [1 - k / (steps - 1) for k in thinned(steps)]
        rows[name] = [(seen(Severity(**{name: s})), f"s = {s:.3g}") for s in fade]
    path = severities(scenario.entry.subject, rules)
    rows["this path"] = [(seen(path[k]), f"stage {k + 1}") for k in thinned(len(path))]

    columns = max(map(len, rows.values()))
    figure = Figure(figsize=(1.2 * columns + 0.4, 1.45 * len(rows)), layout="constrained")
    for (name, cells), line in zip(rows.items(), figure.subplots(len(rows), columns), strict=True):
        line[0].set_ylabel(name)
        for axes, (image, caption) in zip(line, cells, strict=False):
            axes.imshow(image.expand(3, -1, -1).permute(1, 2, 0), interpolation="nearest")
            axes.set_title(caption, fontsize=9, parse_math=False)
            axes.set(xticks=[], yticks=[])
        for axes in line[len(cells) :]:
            axes.set_visible(False)
    figure.supxlabel("Shifts are random; these are half the largest.", fontsize=9)
    return figure
