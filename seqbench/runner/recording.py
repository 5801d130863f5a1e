"""Making the record of a run, whichever adapter played it."""

import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import torch

from seqbench.engine.machine import Run
from seqbench.records.record import FORMAT, AgentInfo, DataInfo, Platform, Record, Seconds

_CPU_INFO = Path("/proc/cpuinfo")


def _processor() -> str:
    """Return the processor's model, which affects libraries' choice of kernels and so rounding."""
    with suppress(OSError, KeyError):
        facts = dict(re.findall(r"^(.+?)\s*: *(.*?)\s*$", _CPU_INFO.read_text(), re.M))
        # Virtual machines give many generations one name.
        return "{model name} (family {cpu family}, model {model})".format_map(facts)
    return platform.processor()


def describe_platform(adapter: str, device: torch.device, precision: object = None) -> Platform:
    """Return the software versions and the hardware that a record stores."""
    versions = {name: version(name) for name in ("seqbench", "torch", "numpy")}
    instructions = torch.backends.cpu.get_cpu_capability()
    return Platform(
        door=adapter,
        versions=versions | {"python": platform.python_version()},
        machine=f"{platform.system()} {platform.machine()} {instructions}, {_processor()}",
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        threads=torch.get_num_threads(),
        precision=precision if isinstance(precision, str) else None,
    )


def make_record(run: Run, agent: AgentInfo, where: Platform, seconds: Seconds) -> Record:
    """Return the record of a run as it stands now."""
    scenario = run.scenario
    facts = scenario.loaded_facts
    return Record(
        format=FORMAT,
        scenario=scenario.id,
        family=scenario.family.name,
        package=scenario.registration.package,
        options=scenario.options,
        settings=scenario.settings,
        seed=run.seed,
        data=DataInfo.of(facts),
        status=run.status,
        agent=agent,
        platform=where,
        seconds=seconds,
        observations=run.observations,
    )
