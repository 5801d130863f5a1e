"""Our baselines on the boards are those that a fair tuning chose."""

import json

import seqbench
from benchmarks.entries import planned, untuned
from seqbench.families import SUITE
from seqbench.studies.tried import Tried, Tuning
from tests.tiny import RECURRING, ROOT


def _tuning(folder, name, scenario, *settings):
    common = {"scenario": scenario, "seeds": [1000], "measure": "m", "values": [1], "chosen": True}
    tried = [Tried(**common | each) for each in settings]
    (folder / f"{name}.json").write_text(Tuning(tried=tried).model_dump_json())


def test_every_method_of_a_board_had_the_same_budget_with_several_rates():
    for name, setting, about in planned():
        settings = [each.agent_options for each in about["tuning"]]
        rates = {(each.get("lr"), each.get("clean_lr")) for each in settings}
        assert len({*map(json.dumps, settings)}) == len(settings), name
        assert len(rates) > 1, name
        if about["tuning"][0].seeds == [1000]:
            assert len(settings) == 6, name
            assert setting.scenario not in (RECURRING, SUITE["RandomLabel"]), name
            continue
        # On two seeds, a grid whose best rate lay on its edge was widened.
        assert setting.scenario in (*SUITE.values(), "Stream-Permuted-MNIST-Small-v0"), name
        assert len(settings) >= (6 if setting.scenario == SUITE["RandomLabel"] else 3), name
        assert all(each.seeds == [1000, 1001] for each in about["tuning"]), name
        default = seqbench.make(setting.scenario).registration.reference.lr
        tried = [each.get("lr", default) for each in settings]
        assert min(tried) < setting.agent_options.get("lr", default) < max(tried), name


def test_each_entry_has_the_setting_that_its_tuning_chose():
    entered = [each for each in planned() if (ROOT / "leaderboards" / each[0]).exists()]
    assert entered
    for name, chosen, about in entered:
        entry = json.loads((ROOT / "leaderboards" / name).read_bytes())
        assert entry["agent"] == {"name": chosen.agent, "options": chosen.agent_options}
        assert [Tried(**each) for each in entry["tuning"]] == about["tuning"]


def test_a_tuning_on_colour_serves_three_boards(tmp_path):
    _tuning(tmp_path, "mastery", "Mastery-Color-Small-v1", {"agent": "modulated"})
    assert {name: chosen.scenario for name, chosen, _ in planned(tmp_path)} == {
        "mastery-color-modulated.json": "Mastery-Color-Small-v1",
        "mastery-shape-modulated.json": "Mastery-Shape-Small-v1",
        "mastery-texture-modulated.json": "Mastery-Texture-Small-v1",
    }


def test_reference_baselines_are_told_from_the_ranked_methods(tmp_path):
    options = [{}, {"control": "scratch"}, {"control": "announced"}, {"tasks": 1}]
    settings = [{"agent": "sequential", "options": each} for each in options]
    _tuning(tmp_path, "any", "Any", *settings, {"agent": "per-task"})
    assert [(about["reference"], about["track"]["name"]) for *_, about in planned(tmp_path)] == [
        (None, "standard"),
        ("from scratch", "open"),
        ("known boundaries", "open"),
        ("joint training", "open"),
        ("from scratch", "open"),
    ]


def test_a_method_with_a_larger_network_is_ranked_on_the_open_track():
    about = {name: about for name, _, about in untuned()}["mastery-v2-shape-multi-head.json"]
    assert (about["reference"], about["track"]["name"]) == (None, "open")


def test_a_control_that_was_tuned_on_a_fifth_of_the_tasks_plays_them_all(tmp_path):
    short = {"agent": "sequential", "options": {"control": "scratch", "tasks": 40}}
    _tuning(tmp_path, "any", RECURRING, short)
    [(name, setting, _)] = planned(tmp_path)
    assert (name, setting.options) == ("recurring-from-scratch.json", {"control": "scratch"})
