"""Draw the pictures of the scenes and of each kind of scenario.

python -m docs.images.draw
"""

import io
import tomllib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps

import seqbench
from docs.scripts.pages import slug
from seqbench.cli.sheets import sheet
from seqbench.data.scenes.descriptions import Scenes, describe_scenes
from seqbench.data.scenes.features import SHAPES, TEXTURES
from seqbench.data.scenes.render import Renderer
from seqbench.data.scenes.render_varied import VariedRenderer
from seqbench.data.scenes.variation import describe_varied_scenes

HERE = Path(__file__).parent

scenes = describe_scenes(4, 0, "train")
strip = np.concatenate(Renderer(scenes.frame, 400, 300).draw(scenes), 2)
Image.fromarray(strip.transpose(1, 2, 0)).save(HERE / "scenes.png", optimize=True)

# The same layouts with variation=1, and below them as a Small scenario shows them.
varied = describe_varied_scenes(4, 1, 0, "train")
sharp = VariedRenderer(varied.frame, 256, 192).draw(varied)
coarse = VariedRenderer(varied.frame, 64, 48).draw(varied).repeat(4, 2).repeat(4, 3)
rows = np.concatenate([np.concatenate(sharp, 2), np.concatenate(coarse, 2)], 1)
Image.fromarray(rows.transpose(1, 2, 0)).save(HERE / "varied.png", optimize=True)

features = np.array([[[(s + t) % 10, s, t]] for s in range(10) for t in range(10)])
same = [np.full(shape, value) for shape, value in (((100, 1, 2), 48), (100, 2), (100, 100))]
singles = Scenes((96, 96), np.ones(100, int), features, *same)
cells = Renderer(singles.frame, 80, 80).draw(singles).reshape(10, 10, 3, 80, 80)
figure = Figure(figsize=(9.3, 9), layout="constrained")
axes = figure.subplots()
axes.imshow(cells.transpose(0, 3, 1, 4, 2).reshape(800, 800, 3))
axes.set_xticks(range(40, 800, 80), [name.replace(" ", "\n") for name in TEXTURES])
axes.set_yticks(range(40, 800, 80), SHAPES)
figure.savefig(HERE / "features.png", dpi=100)

# The sheet of `seqbench show` for each kind of scenario, drawn from a small set to save time.
(HERE / "scenarios").mkdir(exist_ok=True)
kinds = tomllib.loads((HERE.parent / "scripts/scenarios.toml").read_text("utf-8"))
for kind, described in kinds.items():
    if "picture" not in described:
        defaults = seqbench.make(described["example"]).settings
        sizes = {key: min(value, 500) for key, value in defaults.items() if key.endswith("_size")}
        drawn = io.BytesIO()
        figure = sheet(seqbench.make(described["example"], **sizes))
        figure.suptitle("")
        figure.savefig(drawn, dpi=80)
        picture = Image.open(drawn).convert("RGB")
        trimmed = ImageOps.expand(picture.crop(ImageOps.invert(picture).getbbox()), 4, "white")
        small = trimmed.quantize(256, dither=Image.Dither.NONE)
        small.save(HERE / f"scenarios/{slug(kind)}.png", optimize=True)
