"""Packed runs: made without loss, and read wherever a folder is."""

import io
import json
import os
import shutil
import signal
import tarfile
from pathlib import Path

import pytest

import seqbench
from seqbench.leaderboard.rules import open_valid
from seqbench.records import packs
from seqbench.records.groups import load_all
from tests.leaderboard.entries import FOLDERS, copy_runs
from tests.studies.grids import study_file
from tests.tiny import MASTERY, flags, tiny

PACK = Path("runs/runs.runs.tar.xz")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        seqbench.run(tiny(stages=2), "random", seed, out=folder / f"a/seed-{seed}")
    return folder


@pytest.fixture
def loose(cli, made):
    """Three runs below runs/, and the bytes of their records."""
    shutil.copytree(made, "runs")
    return {p.relative_to("runs").as_posix(): p.read_bytes() for p in Path("runs").rglob("*.json")}


def extracted(pack):
    with tarfile.open(pack, "r:xz") as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


@pytest.mark.parametrize("step", ["lzma.compress", "os.fsync"])
def test_a_terminated_pack_leaves_nothing_half_written(cli, loose, monkeypatch, step):
    monkeypatch.setattr(step, lambda *_: signal.raise_signal(signal.SIGTERM))
    assert cli("pack", "runs", "--remove")[0] == 130
    assert not [*Path("runs").glob("*.xz*")]
    assert len(load_all("runs")) == 3


def test_the_next_pack_removes_what_a_killed_one_left(cli, loose):
    partial = PACK.with_name(f".{PACK.name}.0123abcd.partial")
    partial.write_bytes(b"half")
    assert cli("pack", "runs")[0] == 0
    assert (partial.exists(), extracted(PACK)) == (False, loose)


def test_a_pack_is_a_plain_archive_whose_bytes_follow_from_its_records(cli, loose):
    assert cli("pack", "runs")[:2] == (0, f"Runs in {PACK}: 3, of which 3 are new\n")
    assert extracted(PACK) == loose
    assert len([*Path("runs").rglob("record.json")]) == 3
    for seed in (2, 0, 1):
        os.utime(f"runs/a/seed-{seed}/record.json", (seed, seed))
        cli("pack", f"runs/a/seed-{seed}", "--out", "runs/other.runs.tar.xz")
    assert Path("runs/other.runs.tar.xz").read_bytes() == PACK.read_bytes()
    assert len(load_all("runs")) == 3


def test_a_pack_is_read_like_the_folders_that_it_replaces(cli, loose, made):
    before = {place: cli("score", place, "--json") for place in ("runs", "runs/a", "runs/a/seed-1")}
    cli("pack", "runs", "--remove")
    assert [path.name for path in Path("runs").glob("[!.]*")] == [PACK.name]
    assert {place: cli("score", place, "--json") for place in before} == before
    assert cli("score", PACK, "--json") == cli("score", ".", "--json") == before["runs"]
    assert cli("score", PACK / "a/seed-1", "--json") == before["runs/a/seed-1"]
    for place in ("runs/a/seed-1", "runs/a/seed-1/record.json", PACK / "a/seed-1"):
        assert [seqbench.load(place)] == load_all(place) == load_all(made / "a/seed-1")
    assert seqbench.frame(PACK, "checks").equals(seqbench.frame(made, "checks"))
    assert cli("compare", PACK, made, "--tolerance", 0) == cli("compare", made, made)
    with pytest.raises(seqbench.InputError, match=r"such as .*xz/a/seed-0"):
        seqbench.load(PACK)
    assert "no record at runs/b" in cli("score", "runs/b")[2]
    assert not Path("runs/a").exists()


def test_new_runs_are_added_and_other_files_stay(cli, loose):
    cli("pack", "runs", "--remove")
    seqbench.run(tiny(stages=2), "random", 3, out="runs/a/seed-3")
    Path("runs/a/seed-4").mkdir()
    kept = [
        Path("runs/a/seed-3/curves.png"),
        Path("runs/a/seed-4/checkpoint.pt"),
        Path("runs/x.tar.xz"),
    ]
    for path in kept:
        path.write_text("mine")
    assert len(load_all("runs/a")) == 4
    assert "4, of which 1 are new" in cli("pack", "runs", "--remove")[1]
    assert loose.items() < extracted(PACK).items()
    assert all(path.exists() for path in kept)
    assert seqbench.load("runs/a/seed-3").seed == 3


def test_a_pack_elsewhere_leaves_the_runs_where_they_are(cli, loose):
    command = ("pack", "runs", "--out", "far/x.runs.tar.xz")
    assert "would lead nowhere" in cli(*command, "--remove")[2]
    assert cli(*command)[0] == 0
    assert extracted("far/x.runs.tar.xz") == loose
    assert ".runs.tar.xz" in cli("pack", "runs", "--out", "x.zip")[2]


@pytest.mark.parametrize(("seed", "cause"), [(0, "Nothing was changed"), (7, "not valid JSON")])
def test_a_conflict_or_a_damaged_record_changes_nothing(cli, loose, seed, cause):
    cli("pack", "runs", "--remove")
    seqbench.run(tiny(stages=1), "random", out="runs/0")
    file = seqbench.run(tiny(stages=1), "random").save(f"runs/a/seed-{seed}")
    if seed:
        file.write_text("{")
    status, _, messages = cli("pack", "runs", "--remove")
    assert (status, cause in messages) == (2, True)
    assert extracted(PACK) == loose
    assert len([*Path("runs").rglob("record.json")]) == 2


def test_a_damaged_pack_is_named_and_never_replaced(cli, loose):
    cli("pack", "runs")
    whole = PACK.read_bytes()
    for content in (b"", b"text", whole[:-9], whole[:200] + b"??" + whole[202:]):
        PACK.write_bytes(content)
        for command in (("score", "runs"), ("score", PACK), ("pack", "runs/a", "--out", PACK)):
            status, _, messages = cli(*command)
            assert (status, f"{PACK} is damaged" in messages) == (2, True)
        assert cli("score", "runs/a")[0] == 0
        assert PACK.read_bytes() == content


@pytest.mark.parametrize(
    ("names", "kind", "cause"),
    [
        (["../record.json"], tarfile.REGTYPE, "lies outside"),
        (["/a/record.json"], tarfile.REGTYPE, "lies outside"),
        (["a/record.json"], tarfile.SYMTYPE, "not a plain file"),
        (["a/record.json", "./a/record.json"], tarfile.REGTYPE, "twice"),
        (["a/record.json"], tarfile.REGTYPE, "xz/a/record.json is cut short"),
        ([], tarfile.REGTYPE, "no finished run"),
    ],
)
def test_an_odd_archive_is_refused(cli, names, kind, cause):
    with tarfile.open("x.tar.xz", "w:xz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.type = kind
            archive.addfile(member, io.BytesIO())
    status, _, messages = cli("score", "x.tar.xz")
    assert (status, cause in messages) == (2, True)


@pytest.mark.parametrize(("limit", "value"), [("MOST_UNPACKED", 5000), ("MOST_FILES", 2)])
def test_a_pack_above_a_limit_is_neither_read_nor_written(cli, loose, monkeypatch, limit, value):
    cli("pack", "runs", "--out", "far/x.runs.tar.xz")
    monkeypatch.setattr(packs, limit, value)
    assert "above the limit" in cli("score", "far")[2]
    assert "above the limit" in cli("pack", "runs", "--remove")[2]
    assert (PACK.exists(), len(load_all("runs"))) == (False, 3)


def test_a_study_packs_its_own_runs_and_counts_them_as_finished(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("seqbench.reports.curves.save_curves", lambda *_: None)  # slow
    command = ("run", MASTERY, "--agent", "random", *flags(), "--seed")
    study = study_file(tmp_path / "s.toml", "random", "0-2")
    assert "No run of" in cli("pack", ".", "--study", study)[2]
    for seed in (0, 1, 5):
        cli(*command, seed)
    assert "s.runs.tar.xz: 2," in cli("pack", "runs", "--study", study, "--remove")[1]
    assert [path.parent.name for path in Path("runs").rglob("record.json")] == ["seed-5"]
    assert "n = 3" in cli(*command, "0-1,5")[1]

    def done(out):
        lines = cli("study", study, "--out", out, "--dry-run")[1].splitlines()
        return [line.startswith("done") for line in lines]

    assert done("runs") == done(".") == done("runs/s.runs.tar.xz") == [True, True, False]
    study_file(study, "sequential", "0-2")
    assert done("runs") == [False] * 3


@pytest.mark.parametrize("given", ["runs/a", f"{PACK}/a", PACK])
def test_an_entry_outlasts_the_packing_of_its_records(cli, given):
    copy_runs(FOLDERS["mastery"][0], "runs/a")
    cli("submit", "runs", "--name", "x", "--out", "entries/before.json", "--link")
    digest = open_valid(Path("entries/before.json")).digest
    cli("pack", "runs", "--remove")
    assert cli("submit", given, "--name", "x", "--out", "entries/after.json", "--link")[0] == 0
    assert len(open_valid(Path("entries/after.json")).records) == 10

    again = json.loads(extracted(PACK)["a/seed-0/record.json"]) | {
        "seconds": {"agent": 1, "total": 1}
    }
    seqbench.Record.model_validate(again).save("runs/a/seed-0")
    assert open_valid(Path("entries/before.json")).digest == digest
    PACK.unlink()
    assert "has changed" in cli("validate", "entries/before.json")[2]
