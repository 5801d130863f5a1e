"""surface.txt is what programs may rely on. A release may add to it, and never take away."""

import inspect
from pathlib import Path

from typer.main import get_command

import seqbench
import seqbench.avalanche
import seqbench_baselines
from seqbench.cli import app
from seqbench.runner.agents import find_agent, registered
from seqbench_baselines import mechanisms

MEMBERS = {
    seqbench.Batch: "distinct_images image_index images tasks labels ids __len__ join take",
    seqbench.Record: "save tests " + " ".join(seqbench.Record.model_fields),
    seqbench.Scenario: "id options settings rules data",
    seqbench.Data: "splits classes tasks fingerprint",
    seqbench.Family: "name options measures by_task control open_track shrunk caveats_note plan "
    "score validation validate control_key accuracy_before summary caveats figures panel sheet "
    "gap_name beside gain permits_memory same_labels announces relabelled curve run_figure "
    "short_control",
    seqbench.SuiteResult: "as_dict figure save",
    seqbench.Plan: "stages with_auc epoch order most_epochs outcome transform checked column "
    "tests tests_at_checks probe support online validates announced restarts with_temperatures "
    "tests_after segment diagnosed dataset agent_per_task",
    seqbench.KeyedRandom: "integers permutations seed",
    seqbench_baselines.Mechanism: "counts learner_defaults resets_step_counts setup begin_stage "
    "change_batch see_units penalty before_step after_step end_stage architecture make_optimiser "
    "spec steps random fresh_network count needs_boundaries loss choose_batches "
    "compute_gradient change_loss remaining_batches evaluated_network adapted_networks "
    "initial_network",
    seqbench_baselines.Memory: "add sample",
    seqbench_baselines.Network: "forward every_task find_head find_units units features weights "
    "matrices has_modes begin_stage paired_weights hidden_matrices joined_matrices swapped_weights",
    seqbench.Shown: "n_trials take __iter__",
    seqbench_baselines.ReferenceNetwork: "forward every_task",
    seqbench_baselines.ResNet: "forward every_task features",
}
NEVER_CALLED = (seqbench.InputError, seqbench.Record, seqbench.Scenario, seqbench.Shown)
NEVER_CALLED += (
    seqbench.CannotResume,
    seqbench_baselines.Unsuited,
    seqbench.Options,
    seqbench_baselines.Mechanism,
    seqbench_baselines.Network,
)


def signature(thing):
    if thing in NEVER_CALLED or not callable(thing):
        return ""

    def bare(parameter):
        default = parameter.default
        named = default if default is parameter.empty else getattr(default, "__name__", default)
        return parameter.replace(annotation=parameter.empty, default=named)

    return str(inspect.Signature([*map(bare, inspect.signature(thing).parameters.values())]))


def surface():
    for module in (seqbench, seqbench.metrics, seqbench.avalanche, seqbench_baselines, mechanisms):
        for name in module.__all__:
            shown = "" if module is mechanisms else signature(getattr(module, name))
            yield f"{module.__name__}.{name}{shown}"
    for kind, names in MEMBERS.items():
        for name in names.split():
            member = None if name in vars(kind).get("__annotations__", ()) else getattr(kind, name)
            yield f"{kind.__name__}.{name}{signature(member)}"
    for name, command in get_command(app).commands.items():
        words = (p.opts[0] + f"={p.default}" * bool(p.default) for p in command.params)
        yield f"$ seqbench {name} {' '.join(words)}"
    for name in registered():
        if registered()[name].module.startswith("seqbench_baselines"):
            yield f"agent {name} {find_agent(name).settings}"


def test_the_public_surface_is_the_listed_one():
    assert [*surface()] == Path(__file__).with_name("surface.txt").read_text().splitlines()
