import pytest

from seqbench import InputError, memory


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": "200000000\n"}),
        ("0::/job/step", {"job/memory.max": "200000000\n", "job/step/memory.max": "max\n"}),
        ("5:cpu:/\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "200000000\n"}),
    ],
    ids=["container", "Slurm", "version 1"],
)
def test_a_control_groups_limit_counts(tmp_path, monkeypatch, own, files):
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    memory.require_memory(3e8, "It", "")  # as on a system without them
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    memory.require_memory(2e8, "It", "")
    with pytest.raises(InputError, match=r"0\.3 GB of memory, and this container or job has 0\.2"):
        memory.require_memory(3e8, "It", "")


@pytest.mark.skipif(not hasattr(memory.psutil, "RLIMIT_AS"), reason="needs Linux or FreeBSD")
def test_a_limit_on_the_address_space_counts(monkeypatch):
    monkeypatch.setattr(memory.psutil.Process, "rlimit", lambda *_: (2 * 10**8, -1))
    with pytest.raises(InputError, match=r"has 0\.2 GB"):
        memory.require_memory(3e8, "It", "")
