import numpy as np
import pytest

import seqbench
from benchmarks import calibrate_mastery
from tests.tiny import flags, oracle, spy, tiny

ID = "Mastery-Shape-Small-v1"


def test_a_task_alone_gets_the_steps_that_it_has_as_the_newest_task():
    scenario = tiny(ID, stages=4)
    _, whole = spy(scenario, 1000)
    controls = calibrate_mastery.late_tasks_alone(scenario, 1000)
    assert len(controls) == 2
    for stage, control in zip((2, 3), controls, strict=True):
        _, alone = spy(control, 1000)
        task = whole.stages[stage].tasks[-1]
        assert alone.stages[0].tasks == (task,)
        own = [int((batch.tasks == task).sum()) for batch in whole.batches[stage]]
        assert [len(batch) for batch in alone.batches[0]] == own == [10, 10, 10]


@pytest.mark.parametrize("options", [{"curriculum": "power:1"}, {"batch_size": 15}])
def test_settings_for_which_that_is_no_control_are_refused(options):
    with pytest.raises(seqbench.InputError, match="curriculum=baseline and an even batch_size"):
        calibrate_mastery.late_tasks_alone(tiny(ID, **options), 1000)


def test_the_ratio_is_of_geometric_means_and_is_withheld_if_a_run_does_not_finish():
    scenario = tiny(ID, stages=4, criterion=0.95, max_epochs=8)
    controls = calibrate_mastery.late_tasks_alone(scenario, 1000)

    def needing(trials, scenario):
        agent = oracle(scenario, lambda task, seen: 0 if seen >= trials else 30)
        return seqbench.run(scenario, agent, 1000)

    record = needing(10, scenario)  # every task passes after one epoch, which has 30 of the newest
    scratch = [needing(60, controls[0]), needing(240, controls[1])]
    cells = calibrate_mastery.row(record, scratch)
    assert cells[1:] == ["0.03, 0.03, 0.03, 0.03", "0.06, 0.24", "0.25", "4"]
    cells = calibrate_mastery.row(record, [scratch[0], needing(np.inf, controls[1])])
    assert cells[2:4] == ["0.06, never", "did not finish"]


def test_the_command_keeps_its_runs_and_refuses_the_seeds_of_the_results(tmp_path, capsys):
    arguments = [ID, "sequential", *flags(ID, stages=2), "--out", str(tmp_path)]
    arguments += ["--agent-set", "lr=0.001"]
    calibrate_mastery.main(arguments)
    assert capsys.readouterr().out.splitlines()[-1] == "| 1000 | 0.03, 0.03 | 0.03 | 1.00 | 2 |"
    assert len([*tmp_path.rglob("record.json")]) == 2
    with pytest.raises(SystemExit):
        calibrate_mastery.main([*arguments, "--seeds", "3"])
    assert "seeds from 1000 up" in capsys.readouterr().err
