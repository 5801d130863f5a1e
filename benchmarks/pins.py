"""Store a public data set's fingerprints, so that entries can be checked without its files.

python -m benchmarks.pins CIFAR10 [--data-dir DIR]
"""

import argparse
import json

import seqbench
from seqbench.catalogue import registrations
from seqbench.data.sources import PUBLIC_SETS, pinned
from seqbench.files import write_text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PUBLIC_SETS)
    parser.add_argument("--data-dir")
    given, pins = parser.parse_args(), json.loads(pinned.FILE.read_bytes())
    for known in registrations().values():
        if known.source.pinned and given.name in known.id.split("-"):
            scenario = seqbench.make(known.id, data_dir=given.data_dir)
            if (key := pinned.key(scenario.rules, given.name)) not in pins:
                pins[key] = pinned.pin(scenario.data)
    lines = (f" {json.dumps(key)}: {json.dumps(pin)}" for key, pin in sorted(pins.items()))
    write_text(pinned.FILE, "{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
