"""Our baselines on the boards are those that a fair tuning chose."""

import json

from benchmarks.entries import planned
from seqbench.studies.tried import Tried, Tuning
from tests.tiny import ROOT


def _tuning(folder, name, scenario, *settings):
    common = {"scenario": scenario, "seeds": [1000], "measure": "m", "values": [1], "chosen": True}
    tried = [Tried(**common | each) for each in settings]
    (folder / f"{name}.json").write_text(Tuning(tried=tried).model_dump_json())


def test_every_method_had_six_settings_with_several_rates():
    for name, _, about in planned():
        settings = [each.agent_options for each in about["tuning"]]
        rates = {(each.get("lr"), each.get("clean_lr")) for each in settings}
        assert len({*map(json.dumps, settings)}) == len(settings) == 6, name
        assert len(rates) > 1, name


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


def test_reference_lines_are_told_from_the_ranked_methods(tmp_path):
    options = [{}, {"control": "scratch"}, {"control": "announced"}, {"tasks": 1}]
    settings = [{"agent": "sequential", "options": each} for each in options]
    _tuning(tmp_path, "any", "Any", *settings, {"agent": "per-task"})
    assert [(about["reference"], about["track"]["name"]) for *_, about in planned(tmp_path)] == [
        (None, "standard"),
        ("starting afresh", "open"),
        ("known boundaries", "open"),
        ("joint training", "open"),
        ("starting afresh", "open"),
    ]


def test_repeats_make_a_line_of_three_passes_only_where_nothing_is_carried_over(tmp_path):
    settings = [{"agent": "per-task+repeat"}, {"agent": "repeat"}]
    settings += [{"agent": "repeat", "options": {"control": "scratch"}}]
    _tuning(tmp_path, "any", "Any", *settings)
    line = ("any-starting-afresh-three-passes.json", "starting afresh, three passes", None)
    assert [
        (name, about["reference"], about["track"].get("passes_per_trial"))
        for name, _, about in planned(tmp_path)
    ] == [line, ("any-repeat.json", None, 3), line]
