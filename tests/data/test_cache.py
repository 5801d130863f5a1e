import errno
import os
import time
from multiprocessing import get_context

import numpy as np
import pytest

from seqbench import InputError
from seqbench.data.cache import cached_pixels

PIXELS = np.arange(240, dtype=np.uint8).reshape(10, 24)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQBENCH_CACHE", str(tmp_path))


def fetch(make=lambda: [PIXELS[:4], PIXELS[4:]]):
    return cached_pixels("set", PIXELS.shape, make)


def test_a_set_is_made_once_and_mapped_and_writing_to_it_changes_no_file():
    first = fetch()
    assert isinstance(first.base, np.memmap)
    first[:] = 0
    assert np.array_equal(fetch(lambda: pytest.fail("made again")), PIXELS)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b"", lambda b: b"\xff" + b[1:]])
def test_a_damaged_file_is_rebuilt_with_a_notice(tmp_path, caplog, damage):
    fetch()
    file = tmp_path / "set.u8"
    file.write_bytes(damage(file.read_bytes()))
    assert np.array_equal(fetch(), PIXELS)
    assert "set.u8 is damaged" in caplog.text


def test_a_full_disk_is_named_and_leaves_nothing_half_written(tmp_path):
    def fill():
        yield PIXELS[:4]
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.raises(InputError, match=r"No space left.*SEQBENCH_CACHE"):
        fetch(fill)
    assert {file.suffix for file in tmp_path.iterdir()} <= {".lock"}


def test_a_set_too_large_for_the_disk_is_refused_before_it_is_made():
    with pytest.raises(InputError, match="MB free"):
        cached_pixels("huge", (10**9, 10**7), lambda: pytest.fail("made"))


def test_several_processes_make_one_set_between_them(tmp_path):
    def fetch_slowly():
        def make():
            (tmp_path / f"made-by-{os.getpid()}").touch()
            yield PIXELS[:4]
            time.sleep(0.2)
            yield PIXELS[4:]

        return np.array_equal(fetch(make), PIXELS)

    workers = [
        get_context("fork").Process(target=lambda: os._exit(not fetch_slowly())) for _ in range(4)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert len(list(tmp_path.glob("made-by-*"))) == 1
