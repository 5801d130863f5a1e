"""Study files on shrunk scenarios, and an agent that can be made to break or to wait."""

import json
import os
import signal
import time
from pathlib import Path

import seqbench
from tests.tiny import MASTERY, Noisy, shrunk


class Prone(Noisy):
    """Until the file `fix` exists, its fifth batch raises, kills its process, or is very slow."""

    def __init__(self, spec, seed, fault="none", fix="mended"):
        super().__init__(spec, seed)
        self.fault, self.fix, self.batches = fault, Path(fix), 0

    def learn(self, batch):
        self.batches += 1
        if self.batches == 5 and self.fault != "none" and not self.fix.exists():
            if self.fault == "raise":
                raise RuntimeError("it broke")
            if self.fault == "kill once":
                self.fix.touch()
            if self.fault.startswith("kill"):
                os.kill(os.getpid(), signal.SIGKILL)
        if self.batches >= 5 and self.fault == "wait" and not self.fix.exists():
            Path(f"waiting-{os.getpid()}").touch()
            time.sleep(2)
        super().learn(batch)


AGENT = f"{__file__}:Prone"


def inline(table):
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in table.items()) + " }"


def study_file(path, agent=AGENT, seeds="0-1", options=None, **agent_options):
    path.write_text(
        f'scenario = "{MASTERY}"\noptions = {inline(shrunk(MASTERY, **options or {}))}\n'
        f'agent = "{agent}"\nagent_options = {inline(agent_options)}\nseeds = "{seeds}"\n'
    )
    return path


def observations(folder):
    records = [seqbench.load(path) for path in sorted(Path(folder).rglob("record.json"))]
    return [record.observations for record in records]


def heeding_ctrl_c():
    """A shell's background jobs ignore it, and hand that on to what they start."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def until(condition):
    deadline = time.monotonic() + 200  # only so that a broken test ends
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found
