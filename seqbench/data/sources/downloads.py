"""Fetching a public data set's file through torchvision, when the user asks for it."""

import tempfile
from pathlib import Path

from seqbench.errors import InputError
from seqbench.files import cannot_write
from seqbench.notices import log


def sources(name: str, file: str) -> tuple[list[str], str]:
    """Return the URLs and the checksum that torchvision lists for a file."""
    from torchvision import datasets

    kind = getattr(datasets, name)
    if name.startswith("CIFAR"):
        return [kind.url], kind.tgz_md5
    if name == "SVHN":
        return next(([url], md5) for url, own, md5 in kind.split_list.values() if own == file)
    return [mirror + file for mirror in kind.mirrors], dict(kind.resources)[file]


def fetch(name: str, file: str, raw: Path) -> Path:
    """Download a file to where torchvision would put it, and return its path."""
    from torchvision.datasets.utils import download_url

    folder = raw if name.endswith("MNIST") else raw.parents[1]  # where torchvision would put it
    urls, md5 = sources(name, file)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder, prefix=".download-")
    except OSError as error:
        raise cannot_write(folder, error) from None
    with scratch:
        for url in urls:
            log.info("Downloading %s", url)
            try:
                download_url(url, scratch.name, file, md5)
                return Path(scratch.name, file).replace(folder / file)
            except Exception as error:  # urllib, http.client and the checksum each have their own
                reason = error
    raise InputError(
        f"Could not download {file} from {urls[-1]} ({reason}). Check the connection, or fetch "
        "the file another way and set data_dir to its folder."
    )
