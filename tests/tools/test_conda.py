"""A real conda environment, whose Python is built with fewer system calls than others."""

import shutil
import subprocess
import sys

import pytest

from nbgate.core.call import Interpreter

WORK = """
import contextlib, multiprocessing, socket, sqlite3, ssl, sys, numpy

if __name__ == "__main__":
    numpy.save("a.npy", numpy.linalg.inv(numpy.eye(2)))
    sqlite3.connect("a.db").execute("CREATE TABLE a (b)")
    # Only bubblewrap has a loopback.
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname())
    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        print(sys.prefix, pool.map(abs, [-1, -2]))
"""


@pytest.fixture(scope="module")
def conda(tmp_path_factory):
    program = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    assert program, "This test needs micromamba, mamba or conda on PATH."
    prefix = tmp_path_factory.mktemp("conda").resolve() / "env"
    options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([program, "create", *options, "-p", prefix, "python=3.12", "numpy"], check=True)
    return prefix


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
@pytest.mark.slow
def test_conda_serves_as_the_kernels_python_and_as_the_sandboxs(
    conda, project, monkeypatch, backend
):
    python, packages = conda / "bin/python", conda / "lib/python3.12/site-packages"
    monkeypatch.setattr(sys, "executable", str(python))
    project.interpreter = Interpreter(
        executable=str(python), prefixes=(str(conda),), import_paths=(str(packages),)
    )
    project.configure(f'sandbox.backend = "{backend}"')
    project.put("work.py", WORK)
    assert project.text("shell", command="python work.py") == "Exit code 0.", project.last.stderr
    assert project.last.stdout == f"{conda} [1, 2]\n"
    assert "environment is read-only" in project.text("shell", command=f"touch {packages}/a.pth")
