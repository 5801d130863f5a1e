"""A small data set whose every image has a known class and split, and ways to write it."""

import numpy as np
from PIL import Image

import seqbench

N = 24
IMAGES = np.random.default_rng(0).integers(0, 256, (N, 8, 8, 3), np.uint8)
NUMBERS = np.arange(N) % 2
CLASSES = np.array(["cat", "dog"])[NUMBERS]
# Neither in the order of the files, nor of the sizes that a random split would have.
SPLITS = np.array(["train", "test", "val", "train", "test", "train"]).repeat(2).tolist() * 2
ROWS = {name: [n for n in range(N) if SPLITS[n] == name] for name in ("train", "val", "test")}


def load(data, scenario="Path-Blur-Custom-Small-v1", **options):
    return seqbench.make(scenario, data=data, image_size=8, **options).data


def filled(pattern, n):
    """Fill a pattern with the facts of image n. `k` counts within its class and split."""
    k = sum(CLASSES[m] == CLASSES[n] for m in ROWS[SPLITS[n]] if m < n)
    facts = {"n": n, "k": k, "label": CLASSES[n], "number": NUMBERS[n], "split": SPLITS[n]}
    facts |= {f"is_{name}": int(name in (SPLITS[n], CLASSES[n])) for name in (*ROWS, "cat", "dog")}
    return pattern.format(**facts, third=n // 8, back=N - 1 - n, source="abc"[n // 8])


def write_images(root, pattern, rows=range(N)):
    for n in rows:
        path = root / filled(pattern, n)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[n]).save(path)
    return root


def write_table(path, heading, pattern, rows=range(N)):
    """Write one table, or one for each split if the path has {split} in it."""
    for name, own in ROWS.items() if "{split}" in str(path) else [("", rows)]:
        file = type(path)(str(path).replace("{split}", name))
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = [heading] if heading else []
        file.write_text("\n".join(lines + [filled(pattern, n) for n in own]) + "\n", "utf-8")
    return path


def _by_image(data):
    numbers = {image.tobytes(): n for n, image in enumerate(IMAGES)}
    found = [
        (numbers[image.transpose(1, 2, 0).tobytes()], name, labels)
        for name, split in data.splits.items()
        for image, labels in zip(split.pixels, split.labels, strict=True)
    ]
    return sorted(found, key=lambda each: each[0])


def classes_read(data):
    return [data.classes[labels[0]] for _, _, labels in _by_image(data)]


def attributes_read(data):
    return [labels.tolist() for _, _, labels in _by_image(data)]


def rows_read(data, split):
    return [n for n, name, _ in _by_image(data) if name == split]


def assert_as_given(data, classes=CLASSES):
    assert classes_read(data) == list(map(str, classes))
    assert [rows_read(data, name) for name in ("train", "validation", "test")] == [*ROWS.values()]
