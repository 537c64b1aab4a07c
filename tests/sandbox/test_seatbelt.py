"""Seatbelt runs only on macOS. Its profile is built here, and put through nono-py's own checks."""

import socket

import nono_py
import pytest

from nbgate.sandbox import Confinement, request
from nbgate.sandbox.launcher.backends import seatbelt
from nbgate.sandbox.launcher.filesystem.home import layout_with_home
from nbgate.sandbox.launcher.job import SandboxJob
from nbgate.sandbox.launcher.scratch import Scratch


def profile(workspace, port=None, **paths):
    confinement = Confinement(workspace, {}, writable=(workspace,), **paths)
    with Scratch.made() as scratch:
        asked = request.build("seatbelt", ["true"], confinement, scratch, False)
        job = SandboxJob(asked, [socket.socket(socket.AF_UNIX).detach()])
        job.control.close()
        with job.cleanup:
            return list(seatbelt.rules(job, layout_with_home(job), port))


def test_a_more_specific_rule_comes_later_and_so_decides(tmp_path):
    (tmp_path / "hidden/visible").mkdir(parents=True)
    rules = profile(
        tmp_path, hidden=(tmp_path / "hidden",), readable=(tmp_path / "hidden/visible",)
    )
    assert [rule.replace(str(tmp_path), "W") for rule in rules if f'path "{tmp_path}' in rule] == [
        '(allow file-read* file-map-executable (subpath "W"))',
        '(allow file-write* (subpath "W"))',
        '(deny file-read* file-map-executable (subpath "W/hidden"))',
        '(deny file-write* (subpath "W/hidden"))',
        '(allow file-read* file-map-executable (subpath "W/hidden/visible"))',
        '(deny file-write* (subpath "W/hidden/visible"))',
    ]


def test_nono_accepts_the_profile_whatever_a_file_is_called(tmp_path):
    odd = tmp_path / 'a")) (allow default) ;\\'
    odd.touch()
    rules = profile(tmp_path, 8080, hidden=(odd,), gpu=True)
    assert f'(deny file-write* (subpath "{tmp_path}/a\\")) (allow default) ;\\\\"))' in rules
    assert rules[-1] == '(allow network-outbound (remote tcp "localhost:8080"))'
    assert seatbelt.capabilities(nono_py, rules).is_network_blocked


def test_a_name_that_a_profile_cannot_hold_is_refused(tmp_path):
    (tmp_path / "a\nb").touch()
    with pytest.raises(ValueError, match="Rename it"):
        profile(tmp_path, hidden=(tmp_path / "a\nb",))
