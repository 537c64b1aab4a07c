"""Nothing else imports the benchmarks, so they would rot unseen."""

import re
import subprocess
import sys

from tests.support.site import REPOSITORY

# Rivals run in environments of their own.
FILES = sorted({*REPOSITORY.glob("benchmarks/**/*.py")} - {*REPOSITORY.glob("benchmarks/rivals/*")})


def test_every_benchmark_can_be_imported(site):
    names = (".".join(file.relative_to(REPOSITORY).with_suffix("").parts) for file in FILES)
    argv = [sys.executable, "-c", f"import {', '.join(names)}"]
    done = subprocess.run(argv, cwd=REPOSITORY, env=site.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_the_script_offers_every_benchmark_and_no_other():
    usage = subprocess.run([REPOSITORY / "scripts/bench", "-"], capture_output=True, text=True)
    offered = set(re.findall(r"\w+", usage.stderr.rpartition("The names are:")[2]))
    runnable = (file for file in FILES if '__name__ == "__main__"' in file.read_text())
    assert offered == {f.parent.name if f.stem == "__main__" else f.stem for f in runnable}
