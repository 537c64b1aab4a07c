"""Install what `scripts/test --agents` runs: coding agents, and nbgate in other environments."""

import hashlib
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from _setup import ROOT, VENV, uv_variables

FOLDER = VENV / "agents"
# Only loopback is there, so an agent can reach the scripted model and nothing else.
NO_NETWORK = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")

_ARCH = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
# Each platform's own package, since no install script is run.
_NPM = (
    f"opencode-linux-{_ARCH}@1.19.5",
    f"codex@npm:@openai/codex@0.177.4-linux-{_ARCH}",
    "@google/gemini-cli@0.72.0",
)
_PYTEST = ("hypothesis", "pytest", "pytest-timeout", "pytest-xdist")
# Each environment's installs, in order. The user's packages come first, and nbgate after them.
_ENVIRONMENTS = {
    "jupyter-ai": (
        ("jupyter-ai==3.2.0", "langchain-mcp-adapters==0.3.2", "jupyterlab==4.7.0", *_PYTEST),
        ("-e", ".[all]"),
    ),
    "lowest": (("--resolution=lowest-direct", "--only-binary=:all:", "-e", ".[all]"), _PYTEST),
}
if sys.version_info < (3, 13):
    _ENVIRONMENTS["numpy-1"] = (
        ("numpy==1.26.4", "pandas==2.2.2", "pyarrow==16.1.0", "requests==2.32.5"),
        ("-e", ".[data,agents]"),
    )


def install() -> "list[str]":
    """Install whatever is not there yet, and return the output of each command that failed."""
    uv = [str(VENV / "bin" / "uv"), "--no-config", "--quiet"]
    npm = ["npm", "install", "--ignore-scripts", "--omit=optional", "--no-audit", "--no-fund"]
    work = {"npm": [[*npm, "--prefer-offline", "--prefix", str(FOLDER / "npm"), *_NPM]]}
    for name, installs in _ENVIRONMENTS.items():
        folder = str(FOLDER / name)
        work[name] = [[*uv, "venv", "--python", str(VENV / "bin" / "python"), folder]]
        work[name] += [[*uv, "pip", "install", "--python", folder, *each] for each in installs]
    with ThreadPoolExecutor() as pool:
        return list(filter(None, pool.map(_make, work, work.values())))


def _make(name: str, commands: "list[list[str]]") -> str:
    project = b"" if name == "npm" else (ROOT / "pyproject.toml").read_bytes()
    digest = hashlib.sha256(project + repr(commands).encode()).hexdigest()
    stamp = FOLDER / name / ".installed"
    if stamp.exists() and stamp.read_text() == digest:
        return ""
    shutil.rmtree(stamp.parent, ignore_errors=True)
    env = uv_variables()
    for command in commands:
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        if done.returncode:
            return f"{' '.join(command)}\n{done.stdout}{done.stderr}"
    stamp.write_text(digest)
    return ""
