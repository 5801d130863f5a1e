"""Making the record of a run, whichever door played it."""

import platform
from importlib.metadata import version

import torch

from seqbench.records.record import AgentInfo, DataInfo, Platform, Record, Seconds
from seqbench.scenarios.machine import Run


def describe_platform(door: str, device: torch.device, precision: object = None) -> Platform:
    versions = {name: version(name) for name in ("seqbench", "torch", "numpy")}
    instructions = torch.backends.cpu.get_cpu_capability()
    return Platform(
        door=door,
        versions=versions | {"python": platform.python_version()},
        machine=f"{platform.system()} {platform.machine()} {instructions}",
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        threads=torch.get_num_threads(),
        precision=precision if isinstance(precision, str) else None,
    )


def make_record(run: Run, agent: AgentInfo, where: Platform, seconds: Seconds) -> Record:
    scenario, data = run.scenario, run.scenario.data
    sizes = {name: len(split) for name, split in data.splits.items()}
    return Record(
        scenario=scenario.id,
        family=scenario.entry.family,
        options=scenario.options,
        settings=scenario.settings,
        seed=run.seed,
        data=DataInfo(fingerprint=data.fingerprint, sizes=sizes, classes=list(data.classes)),
        status=run.status,
        agent=agent,
        platform=where,
        seconds=seconds,
        observations=run.observations,
    )
