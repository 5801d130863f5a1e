"""The score of one run."""

from statistics import fmean
from typing import Any

from seqbench.errors import InputError
from seqbench.metrics import matrix
from seqbench.metrics.mastery import criterion_scores, mastery_scores
from seqbench.records.observations import Tally
from seqbench.records.record import Record


def score(record: Record) -> dict[str, Any]:
    """A record's metrics as plain JSON values. docs/metrics.md lists the keys."""
    if not isinstance(record, Record):
        raise InputError(f"score takes a record, not a {type(record).__name__}. Use load(folder).")
    seen, stages = record.observations, record.observations.stages
    tests = [stage.test for stage in stages if stage.test]
    completed = len(stages) - (record.status == "censored")
    assert seen.before
    before, R = seen.before.accuracy, [test.accuracy for test in tests[:completed]]
    scores = {
        "scenario": record.scenario,
        "options": record.options,
        "agent": record.agent.name,
        "agent_options": record.agent.options,
        "seed": record.seed,
        "status": record.status,
        "stages_completed": completed,
        "total_trials": sum(stage.trials for stage in stages),
        "revisits": sum(stage.revisits for stage in stages),
        "order": list(seen.order),
        "accuracy_before": before,
        "accuracy_matrix": R,
        "diagnostics": [stage.diagnostics for stage in stages],
    }
    if record.family == "simultaneous":
        return scores | criterion_scores(record) | _simultaneous_scores(record, tests[0])
    scores |= {
        "average_accuracy": matrix.average_accuracy(R),
        "learning_accuracy": matrix.learning_accuracy(R),
        "backward_transfer": matrix.backward_transfer(R),
        "forward_transfer": matrix.forward_transfer(R, before),
        "forgetting": matrix.forgetting(R),
    }
    if record.family == "path":
        return scores | _path_scores(record, tests)
    return scores | mastery_scores(record) if record.family == "mastery" else scores


def _simultaneous_scores(record: Record, test: Tally) -> dict[str, Any]:
    aucs = [auc for auc in test.auc or [] if auc is not None]
    return {
        "trials_per_task": record.observations.stages[0].checks[-1].trials[0],
        "average_accuracy": fmean(test.accuracy),
        "test_loss": fmean(test.mean_loss),
        "test_auc": fmean(aucs) if len(aucs) == len(test.correct) else None,
    }


def _path_scores(record: Record, tests: list[Tally]) -> dict[str, Any]:
    checks = record.observations.stages[-1].checks
    best = min(range(len(checks)), key=lambda epoch: checks[epoch].validation.loss[0])
    chosen = checks[best].test
    assert chosen
    degraded = len(tests) > 1 and not record.settings.get("control")
    return {
        "test_loss": chosen.mean_loss[0],
        "test_accuracy": chosen.accuracy[0],
        "best_epoch": best + 1,
        "validation_loss": checks[best].validation.mean_loss[0],
        "source_loss": tests[0].mean_loss[0] if degraded else None,
        "loss_matrix": [test.mean_loss for test in tests],
    }
