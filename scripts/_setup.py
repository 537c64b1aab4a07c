"""Make the virtual environment and install system programs, with nothing but Python."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"

_MANAGERS = {
    "apt-get": ("install", "-y", "--no-install-recommends"),
    "dnf": ("install", "-y"),
    "zypper": ("install", "-y"),
    "pacman": ("-S", "--noconfirm"),
    "apk": ("add",),
}


def environment(*extras: str) -> None:
    """Install nbgate and these extras into `.venv`, unless that is done already."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"nbgate needs Python 3.11 or later. Run this as: python3.11 {sys.argv[0]}")
    if not (VENV / "bin" / "pip").exists():
        say("Making .venv")
        if subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
            sys.exit("That failed. On Debian or Ubuntu: sudo apt-get install python3-venv")
    constraints = ROOT / "constraints.txt"
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + constraints.read_bytes())
    stamp = VENV / f".installed-{'-'.join(extras)}"
    if stamp.exists() and stamp.read_text() == digest.hexdigest():
        return
    say("Installing nbgate into .venv. The first time, this takes a minute or two.")
    target = f".[{','.join(extras)}]"
    run("python", "-m", "pip", "install", "--quiet", "-c", str(constraints), "-e", target)
    stamp.write_text(digest.hexdigest())


def system(packages: "list[str]") -> bool:
    """Install system packages if that needs no password, or else print the command."""
    if not packages:
        return True
    manager = next(filter(shutil.which, _MANAGERS), None)
    if manager is None:
        say(f"Please install {', '.join(packages)} with your system's package manager.")
        return False
    steps = [["apt-get", "update", "-qq"]] if manager == "apt-get" else []
    steps.append([manager, *_MANAGERS[manager], *packages])
    is_root = os.geteuid() == 0
    if is_root or (shutil.which("sudo") and _quietly(["sudo", "-n", "true"])):
        say(f"Installing {', '.join(packages)}")
        prefix = ["env", "DEBIAN_FRONTEND=noninteractive"]
        # A failed update of some other repository need not stop the install.
        if [_quietly(["sudo", "-n"] * (not is_root) + prefix + step) for step in steps][-1]:
            return True
    command = " && ".join("sudo " * (not is_root) + shlex.join(step) for step in steps)
    say(f"To install {', '.join(packages)}, run:\n    {command}")
    return False


def variables() -> "dict[str, str]":
    return {**os.environ, "PATH": f"{VENV / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}"}


def run(program: str, *arguments: str) -> None:
    """Run one of the environment's programs, and stop if it fails."""
    code = subprocess.call([str(VENV / "bin" / program), *arguments], cwd=ROOT, env=variables())
    if code:
        sys.exit(code)


def say(text: str) -> None:
    print(f"==> {text}", flush=True)


def _quietly(command: "list[str]") -> bool:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
