from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqbench import InputError
from seqbench.studies.file import read_study
from seqbench.studies.jobs import plan_study
from tests.tiny import MASTERY, PATH, ROOT

STUDY = f"""# Café
scenario = "{MASTERY}"
options = {{ stages = 2 }}
seeds = "3-4"

[[runs]]
agent = "modulated"
agent_options = {{ layer = [1, 4] }}

[[runs]]
agent = "sequential"
options = [{{}}, {{ curriculum = ["power:2.0"] }}]
seeds = [0, "4"]
"""
PLAIN = f'scenario = "{MASTERY}"\nagent = "sequential"\n'


@pytest.fixture
def plan(tmp_path):
    def of(content):
        file = tmp_path / "study.toml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [each.job for each in plan_study(file, Path("out"))]

    return of


def test_the_grid_is_expanded_seed_by_seed(plan):
    jobs = plan(STUDY)
    assert [str(job).removeprefix(MASTERY).replace(" stages=2", "") for job in jobs] == [
        ", sequential, seed 0",
        " curriculum=power:2, sequential, seed 0",
        ", modulated layer=1, seed 3",
        ", modulated layer=4, seed 3",
        ", modulated layer=1, seed 4",
        ", modulated layer=4, seed 4",
        ", sequential, seed 4",
        " curriculum=power:2, sequential, seed 4",
    ]
    assert jobs[2].folder == Path(f"out/{MASTERY},stages=2/modulated,layer=1/seed-3")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_as_editors_save_it_reads_the_same(plan, encoding, line_end):
    assert plan(STUDY.replace("\n", line_end).encode(encoding)) == plan(STUDY)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_in_another_encoding_is_refused_and_not_misread(plan, encoding):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        plan(f"# für\n{STUDY}".encode(encoding))


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("seed = 0", "Did you mean 'seeds'"),
        ("", "seeds is missing"),
        ("seeds = 0\n[[runs]]\n[[runs]]\nagnet = 'x'", "number 2: Unknown key 'agnet'"),
        ("seeds = 0\noptions.stage = 2", "Did you mean 'stages'"),
        ("seeds = 0\noptions.stages = [2, 11]", "stages=11"),
        ("seeds = 0\nagent_options.lr = -1", "lr=-1"),
        ("seeds = 0\noptions.meta_test = true", "needs an agent with adapted"),
        ("seeds = [1, '0-2']", "seed 1 is asked for twice"),
        ("seeds = 0\noptions.curriculum = ['baseline', 'ratio:1']", "twice"),
        ('seeds = 0\nagent_options = [{}, { precision = "auto" }]', "twice"),
        ("seeds = '0-50000'\noptions.stages = [1, 2]", "100,002 runs"),
        ("seeds = '0-4294967295'", "limit is 100,000"),
        ("seeds = '9-0'", "not understood"),
        ("seeds = 1.5", "not understood"),
        ("seeds = 4294967296", "seed must be"),
        ("seeds = []", "empty"),
        ("seeds = 0\noptions = 3", "must be a table"),
        ("seeds = 0\nruns = 3", "runs must be tables"),
        ("seeds = 0\nseeds = 1", "not valid TOML"),
        pytest.param("seeds = " + "[" * 5000, "not valid TOML", id="deep"),
    ],
)
def test_a_fault_is_refused_with_its_cause(plan, rest, cause):
    with pytest.raises(InputError, match=cause):
        plan(PLAIN + rest)


def test_missing_data_is_found_before_any_run(plan):
    scenario = PATH.replace("Textures", "MNIST")
    with pytest.raises(InputError, match="nowhere"):
        plan(f"scenario='{scenario}'\nagent='finetune'\nseeds=0\noptions.data_dir='nowhere'")


def test_an_agents_file_is_found_beside_the_study(plan, tmp_path):
    (tmp_path / "mine.py").write_text((ROOT / "examples/own_agent.py").read_text())
    [job] = plan(f"scenario='{MASTERY}'\nagent='mine.py:TinyNet'\nseeds=0")
    assert job.agent == f"{tmp_path}/mine.py:TinyNet"
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text() + "# edited")
    with pytest.raises(InputError, match="edited during the study"):
        job.run("cpu")


_VALUES = st.recursive(
    st.sampled_from(["0", "-1", "1e99", "nan", "true", "''", "'0-3'", "2020-01-01", "'random'"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.tuples(st.sampled_from(["stages", "curriculum", "lr", "''"]), inner).map(
            lambda pair: "{{ {} = {} }}".format(*pair)
        )
    ),
    max_leaves=5,
)
_KEYS = st.sampled_from(["scenario", "options", "agent", "agent_options", "seeds", "runs"])
_SOUND = {("agent", "'random'"), ("seeds", "0"), ("seeds", "'0-3'"), ("seeds", "[0]")}


@given(st.dictionaries(_KEYS, _VALUES, max_size=2))
def test_any_study_is_planned_or_refused(tmp_path_factory, changes):
    keys = {"scenario": f"'{MASTERY}'", "agent": "'sequential'", "seeds": "0"} | changes
    file = tmp_path_factory.mktemp("any") / "study.toml"
    file.write_text("\n".join(f"{key} = {value}" for key, value in keys.items()))
    try:
        assert plan_study(file, file.parent)
    except InputError:
        assert not changes.items() <= _SOUND


@given(st.lists(st.integers(0, 9999), min_size=1, max_size=3, unique=True), st.integers(1, 3))
def test_any_sound_study_plans_its_whole_grid(tmp_path_factory, seeds, n_options):
    stages = [*range(1, n_options + 1)]
    file = tmp_path_factory.mktemp("sound") / "study.toml"
    file.write_text(f"{PLAIN}seeds = {seeds}\noptions = {{ stages = {stages} }}")
    planned = [(job.seed, job.options["stages"]) for job, _ in plan_study(file, file.parent)]
    assert planned == [(seed, n) for seed in sorted(seeds) for n in stages]


def test_the_published_studies_have_their_sizes():
    def size(name):
        return sum(grid.size() for grid in read_study(ROOT / f"benchmarks/studies/{name}.toml"))

    assert (size("paper/mastery"), size("paper/curricula")) == (180, 4 * 60)
    assert (size("paper/modulation"), size("small/cures")) == (4 * 90, 8 * 2 * 10)
