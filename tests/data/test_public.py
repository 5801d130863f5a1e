import gzip
import hashlib
import os
import pickle
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from torchvision import datasets

import seqbench
from seqbench import InputError
from seqbench.data.sources import downloads, public_sets

FASHION = Path("/usr/share/datasets/fashion-mnist")


def pictures(n, shape, first=0):
    """Random images whose first value is their label."""
    images = np.random.default_rng(first).integers(0, 256, (n, *shape), np.uint8)
    images.reshape(n, -1)[:, 0] = labels = np.arange(n, dtype=np.uint8) % 10
    return images, labels


def write_mnist(folder, packed=False):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, n in (("train", 100), ("t10k", 20)):
        for kind, array in zip(
            ("images-idx3", "labels-idx1"), pictures(n, (28, 28), n), strict=True
        ):
            content = (
                struct.pack(f">{array.ndim + 1}I", 2048 + array.ndim, *array.shape)
                + array.tobytes()
            )
            name = f"{prefix}-{kind}-ubyte" + ".gz" * packed
            (folder / name).write_bytes(gzip.compress(content) if packed else content)


def write_cifar(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for n, name in enumerate([*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]):
        images, labels = pictures(20, (3072,), n)
        (folder / name).write_bytes(pickle.dumps({"data": images, "labels": labels.tolist()}, 2))


def write_cifar_archive(folder):
    write_cifar(folder / "source")
    with tarfile.open(folder / "cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add(folder / "source", "cifar-10-batches-py")


def write_svhn(folder):
    for name, n in (("train", 100), ("test", 20)):
        images, labels = pictures(n, (32, 32, 3), n)
        arrays = {"X": images.transpose(1, 2, 3, 0), "y": np.where(labels, labels, 10)[:, None]}
        savemat(folder / f"{name}_32x32.mat", arrays)


def load(name, folder, **options):
    return seqbench.make(f"Path-Blur-{name}-Small-v0", data_dir=folder, **options).data


@pytest.mark.parametrize(
    ("name", "write"),
    [("MNIST", lambda f: write_mnist(f / "MNIST/raw")), ("SVHN", write_svhn),
     ("CIFAR10", lambda f: write_cifar(f / "cifar-10-batches-py"))],
)  # fmt: skip
def test_we_read_what_torchvision_reads(tmp_path, monkeypatch, caplog, name, write):
    write(tmp_path)
    kind = getattr(datasets, name)
    for method in ("_check_integrity", "_load_meta"):
        monkeypatch.setattr(kind, method, lambda self: True, raising=False)
    theirs = kind(tmp_path, "test" if name == "SVHN" else False)
    expected = {
        (np.atleast_3d(image).transpose(2, 0, 1).tobytes(), label) for image, label in theirs
    }

    splits = load(name, tmp_path).splits
    test = splits["test"]
    assert (
        set(zip(map(np.ndarray.tobytes, test.pixels), test.labels[:, 0], strict=True)) == expected
    )
    assert [len(split) for split in splits.values()] == [85, 15, 20]
    assert len({image.tobytes() for split in splits.values() for image in split.pixels}) == 120
    assert all((s.pixels[:, 0, 0, 0] == s.labels[:, 0]).all() for s in splits.values())
    assert "cannot be compared" in caplog.text


@pytest.mark.parametrize(
    ("name", "writers"),
    [
        ("MNIST", [write_mnist, partial(write_mnist, packed=True)]),
        ("FashionMNIST", [write_mnist, lambda f: write_mnist(f / "FashionMNIST/raw", True)]),
        ("CIFAR10", [write_cifar, write_cifar_archive]),
    ],
)
def test_flat_or_nested_and_packed_or_not_give_the_same_data(tmp_path, name, writers):
    for n, write in enumerate(writers):
        write(tmp_path / str(n))
    assert load(name, tmp_path / "0").fingerprint == load(name, tmp_path / "1").fingerprint


@pytest.mark.parametrize(
    ("name", "write", "file"),
    [
        ("MNIST", partial(write_mnist, packed=True), "train-images-idx3-ubyte.gz"),
        ("MNIST", write_mnist, "t10k-labels-idx1-ubyte"),
        ("CIFAR10", write_cifar_archive, "cifar-10-python.tar.gz"),
        ("CIFAR10", write_cifar, "data_batch_3"),
        ("SVHN", write_svhn, "test_32x32.mat"),
    ],
)
def test_a_truncated_file_is_named(tmp_path, name, write, file):
    write(tmp_path)
    os.truncate(tmp_path / file, (tmp_path / file).stat().st_size - 9)
    with pytest.raises(InputError, match=f"{file} is cut short.*Replace it"):
        load(name, tmp_path)


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST"])
def test_another_set_with_the_same_file_names_and_sizes_is_refused(tmp_path, monkeypatch, name):
    write_mnist(tmp_path)
    monkeypatch.setitem(public_sets._PUBLISHED_SIZES, name, (100, 20))
    with pytest.raises(InputError, match=f"are not those of {name}"):
        load(name, tmp_path)
    monkeypatch.setitem(public_sets._FIRST_LABELS, name, [*range(10)])
    assert load(name, tmp_path).facts.sizes["test"] == 20


def test_a_batch_that_would_run_code_is_refused(tmp_path):
    write_cifar(tmp_path)
    (tmp_path / "test_batch").write_bytes(pickle.dumps(print))
    with pytest.raises(InputError, match=r"builtins\.print"):
        load("CIFAR10", tmp_path)


def test_nothing_is_downloaded_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(downloads, "sources", lambda *_: pytest.fail("went to the network"))
    with pytest.raises(InputError, match=r"train_32x32\.mat.*download=true"):
        load("SVHN", tmp_path)


@pytest.mark.parametrize(
    ("name", "file"),
    [("MNIST", "t10k-images-idx3-ubyte.gz"), ("FashionMNIST", "train-labels-idx1-ubyte.gz"),
     ("CIFAR10", "cifar-10-python.tar.gz"), ("SVHN", "test_32x32.mat")],
)  # fmt: skip
def test_torchvision_knows_where_each_file_is(name, file):
    urls, md5 = downloads.sources(name, file)
    assert all(url.endswith("/" + file) for url in urls)
    assert len(md5) == 32


def test_downloads_from_a_local_server(tmp_path, monkeypatch):
    served, target = tmp_path / "served", tmp_path / "target"
    write_mnist(served, packed=True)
    sums = [(f.name, hashlib.md5(f.read_bytes()).hexdigest()) for f in served.iterdir()]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(datasets.MNIST, "resources", sums)
        monkeypatch.setattr(datasets.MNIST, "mirrors", [address + "missing/"])
        with pytest.raises(InputError, match=r"Could not download train-images.*404.*data_dir"):
            load("MNIST", target, download=True)
        assert not [path for path in target.rglob("*") if path.is_file()]

        monkeypatch.setattr(datasets.MNIST, "mirrors", [address + "missing/", address])
        assert load("MNIST", target, download=True).fingerprint == load("MNIST", served).fingerprint
        server.shutdown()


@pytest.mark.skipif(
    not (FASHION.exists() or os.environ.get("SEQBENCH_FULL_CI")),
    reason="needs dataset-fashion-mnist",
)
@pytest.mark.system
def test_the_real_fashion_mnist_is_learned(caplog):
    options = {"data_dir": FASHION, "epochs": 2, "control": "scratch"}
    record = seqbench.run(seqbench.make("Path-Blur-FashionMNIST-Small-v0", **options), "finetune")
    assert seqbench.score(record)["test_accuracy"] > 0.6
    assert record.data.sizes == {"train": 3000, "validation": 500, "test": 1000}
    assert "cannot be compared" not in caplog.text
    assert str(FASHION) not in record.model_dump_json()
    with pytest.raises(InputError, match="those of FashionMNIST"):
        load("MNIST", FASHION)
