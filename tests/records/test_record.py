import getpass
import json
import socket
from functools import reduce
from operator import getitem

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqbench
from seqbench import InputError
from seqbench.reports.summary import summary
from tests.tiny import FAMILIES, Noisy, tiny


@pytest.fixture(scope="module")
def records():
    scenarios = [*map(tiny, FAMILIES), tiny(probe=True, stages=2, validation_size=10)]
    return [seqbench.run(scenario, Noisy) for scenario in scenarios]


def test_a_record_comes_back_whole(records, tmp_path):
    for n, record in enumerate(records):
        assert record.save(tmp_path / str(n)) == tmp_path / str(n) / "record.json"
        assert seqbench.load(tmp_path / str(n)) == record
        assert json.loads(json.dumps(seqbench.score(record), allow_nan=False)) == seqbench.score(
            record
        )


def test_saving_never_replaces_another_run(records, tmp_path):
    records[0].save(tmp_path)
    records[0].save(tmp_path)
    with pytest.raises(InputError, match="holds another run"):
        records[1].save(tmp_path)
    assert seqbench.load(tmp_path) == records[0]


def test_a_record_says_nothing_of_this_machine(tmp_path):
    def agent(spec, seed, weights, extra):
        return Noisy(spec, seed)

    options = {"weights": tmp_path / "w.pt", "extra": {"more": [str(tmp_path), object()]}}
    text = seqbench.run(tiny(), agent, agent_options=options).save(tmp_path).read_text()
    assert "w.pt" in text
    for private in (
        str(tmp_path.parent),
        f'"{getpass.getuser()}',
        f'"{socket.gethostname()}',
        " 0x",
    ):
        assert private not in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_that_went_through_an_editor_reads_the_same(records, tmp_path, encoding):
    file = records[0].save(tmp_path)
    edited = json.dumps(json.loads(file.read_text()), indent=4, sort_keys=True)
    file.write_text(edited, encoding, newline="\r\n")
    assert seqbench.load(file) == records[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: '{"name": "other"}', "not a seqbench record"),
        (lambda text: text.replace('"format":3', '"format":4'), "Upgrade seqbench"),
        (lambda text: text.replace('"seed":0', '"seed":0,"seed":1'), "'seed' is repeated"),
        (lambda text: text.replace('"seed":0', '"seed":NaN'), "NaN"),
        (lambda text: text.replace('"n":70', '"n":1'), "more right answers"),
        (lambda text: text.replace('"complete"', '"censored"'), "status does not follow"),
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text + " " * 2**26, "64 MB"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(records, tmp_path, change, cause):
    file = records[0].save(tmp_path)
    file.write_text(change(file.read_text()))
    with pytest.raises(InputError, match=cause):
        seqbench.score(seqbench.load(tmp_path))


@settings(max_examples=max(300, settings().max_examples))
@given(st.data())
def test_any_changed_record_is_scored_or_refused(records, tmp_path_factory, data):
    content = json.loads(data.draw(st.sampled_from(records)).model_dump_json())
    place = [data.draw(st.sampled_from(["observations"] * 4 + ["settings", "family", "status"]))]
    while isinstance(node := reduce(getitem, place, content), dict | list) and node:
        if data.draw(st.integers(0, 5)) == 5:
            break
        place.append(
            data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        )
    values = [None, 0, -1, 10**30, 1e308, "path", "mastery", "censored", [], {}, [0], True]
    changed = data.draw(st.sampled_from([node, *values]))
    reduce(getitem, place[:-1], content)[place[-1]] = changed
    file = tmp_path_factory.getbasetemp() / "changed.json"
    file.write_text(json.dumps(content))
    try:
        record = seqbench.load(file)
        scores = seqbench.score(record)
    except InputError as error:
        assert "changed.json" in str(error) or "seed 0 is damaged" in str(error)
        assert changed is not node, "the record was not changed"
    else:
        assert json.dumps(scores, allow_nan=False)
        assert record.scenario in summary(record)


def test_whether_a_file_opens_does_not_depend_on_what_is_installed(records, tmp_path, monkeypatch):
    file = records[0].save(tmp_path)
    monkeypatch.setattr("seqbench.families.mastery.family.Mastery.validate", lambda *_: 1 / 0)
    assert seqbench.load(file) == records[0]


def test_processors_of_one_name_are_told_apart(tmp_path, monkeypatch):
    info = "cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD EPYC\npower management:\n\n"
    (tmp_path / "info").write_text(info * 2)
    monkeypatch.setattr("seqbench.runner.recording._CPU_INFO", tmp_path / "info")
    machine = seqbench.run(tiny(stages=1), "random").platform.machine
    assert machine.endswith(", AMD EPYC (family 25, model 17)")
