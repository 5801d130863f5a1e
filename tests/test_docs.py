"""The manual: its generated pages are up to date, and its examples work."""

import re
import subprocess
import sys

import pytest

import seqbench
from docs.scripts import pages
from tests.tiny import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN_IN_ORDER = """
import runpy, sys
for script in sys.argv[1:]:
    runpy.run_path(script, run_name="__main__")
"""


def python_blocks(page):
    return re.findall(r"^ *```(?:python|py)\n(.*?)^ *```", page.read_text("utf-8"), re.M | re.S)


def test_the_generated_pages_are_up_to_date():
    written = (path for folder in pages.FOLDERS for path in folder.glob("*.md"))
    assert {path: path.read_text("utf-8") for path in written} == pages.pages(), "Run `make pages`."


def test_a_kind_of_scenario_without_a_description_is_named(registry):
    novel = seqbench.make("Stream-Novel-Patterns-Small-v0").family
    seqbench.register("Stream-Newcomer-Patterns-Small-v0", novel, "Solids")
    with pytest.raises(pages.Undocumented, match=r"Newcomer.*scenarios\.toml"):
        pages.pages()


def test_every_scenario_that_the_manual_names_exists():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    named = set(re.findall(r"\b(?:Stream|Mastery|Path|Retention|Simultaneous)(?:-\w+)+-v\d+", text))
    registered_by_examples = set(re.findall(r'register\(\s*"([\w-]+)"', text))
    assert "Stream-Novel-Patterns-Small-v0" in named
    assert named - registered_by_examples - set(seqbench.scenario_ids()) == set()


@pytest.mark.system
@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_blocks(page)], ids=lambda page: page.name
)
def test_the_python_blocks_of_a_page_run(page, tmp_path):
    """Each block is a script of its own. One that begins with `# name.py` can be imported."""
    scripts = []
    for number, block in enumerate(python_blocks(page), 1):
        named = re.match(r"# (\w+\.py)\n", block)
        scripts.append(named[1] if named else f"block_{number}.py")
        (tmp_path / scripts[-1]).write_text(block, "utf-8")
    if "benchmarks/records" in "".join(python_blocks(page)):  # as in a clone of the repository
        (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    command = [sys.executable, "-c", RUN_IN_ORDER, *scripts]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
