"""What is mounted over a hidden path: a file or folder that nobody may open."""

import contextlib
import os

from .layout import Layout


class Masks:
    """Creates the inaccessible files and folders that are mounted over hidden paths."""

    def __init__(self, folder: str, layout: Layout) -> None:
        self._folder = folder
        self._layout = layout
        self._made: dict[str, str] = {}

    def cover_for(self, path: str) -> str:
        is_folder = os.path.isdir(path)
        kind = path if path in self._layout.forks else "folder" if is_folder else "file"
        if kind not in self._made:
            os.makedirs(self._folder, exist_ok=True)
            self._made[kind] = f"{self._folder}/{len(self._made)}"
            self._make(self._made[kind], path, is_folder)
        return self._made[kind]

    def _make(self, mask: str, path: str, is_folder: bool) -> None:
        if not is_folder:
            os.mknod(mask, 0)
        elif path not in self._layout.forks:
            os.mkdir(mask, 0)
        else:
            # Something in it is visible, so it can be traversed, though not listed.
            os.mkdir(mask)
            for name, inner_is_folder in self._names_in(path).items():
                self._make(f"{mask}/{name}", f"{path}/{name}", inner_is_folder)
            os.chmod(mask, 0o111)

    def _names_in(self, folder: str) -> dict[str, bool]:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        return {}
