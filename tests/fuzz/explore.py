"""Run one target under atheris. `scripts/fuzz` calls this with a name, a time and options."""

import importlib
import os
import signal
import sys
import tempfile
from pathlib import Path
from random import Random

import atheris

from tests.fuzz.editing import Editor


def main(name, seconds, corpus, *options):
    with atheris.instrument_imports(include=["nbgate"]):
        module = importlib.import_module(f"tests.fuzz.targets.{name}")
    editor = Editor(module)
    for number, seed in enumerate(editor.seeds):
        Path(corpus, f"seed-{number}").write_bytes(seed)

    def mutate(data, size, seed):
        if sum(os.times()[:4]) > float(seconds):
            signal.raise_signal(signal.SIGUSR1)  # Asks libFuzzer to stop and report.
        chance = Random(seed)
        if chance.random() < 0.3:
            return atheris.Mutate(data, size)
        # Much is checked in compiled code, where coverage cannot lead the way back to good input.
        start = chance.choice(editor.seeds) if chance.random() < 0.2 else data
        return editor.edit(start, chance)[:size]

    # atheris ends the process without unwinding, so whoever made TMPDIR removes this.
    with module.target(Path(tempfile.mkdtemp())) as check:
        atheris.Setup([name, corpus, *options], check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
