import os

import pytest

from nbgate.changes.files.safe_open import LinkInTheWay, NotAFile, open_file


def test_a_regular_file_opens_below_a_folder_that_cannot_be_listed(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "a").write_bytes(b"text")
    (tmp_path / "home").chmod(0o100)
    with open_file(f"{tmp_path}/home/a") as file:
        assert file.read() == b"text"
    (tmp_path / "home").chmod(0o700)


@pytest.mark.parametrize("path", ["file-link", "folder-link/a", "dangling"])
def test_no_link_is_followed(tmp_path, path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / "a").write_text("secret")
    (tmp_path / "file-link").symlink_to("real/a")
    (tmp_path / "folder-link").symlink_to("real")
    (tmp_path / "dangling").symlink_to("nowhere")
    with pytest.raises(LinkInTheWay):
        open_file(f"{tmp_path}/{path}")


def test_a_pipe_a_device_and_a_folder_are_named_and_do_not_block(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    kinds = {f"{tmp_path}/pipe": "named pipe", "/dev/zero": "device", str(tmp_path): "folder"}
    for path, kind in kinds.items():
        with pytest.raises(NotAFile, match=kind):
            open_file(path)


@pytest.mark.parametrize("path", ["relative", "/tmp/../a"])
def test_a_path_that_is_not_resolved_is_refused(path):
    with pytest.raises(ValueError, match="not a resolved path"):
        open_file(path)
