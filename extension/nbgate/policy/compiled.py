"""All that is derived from one workspace's files, kept until one of them changes."""

import os
from pathlib import Path

from nbgate.policy.index import RuleIndex
from nbgate.policy.links import LinkFinder
from nbgate.policy.paths import joined, normal
from nbgate.policy.patterns import PathGlob, PathPattern
from nbgate.policy.places import Places
from nbgate.policy.protection import Protection
from nbgate.policy.search import Searches
from nbgate.policy.stack import Layers, Stack
from nbgate.policy.variables import expand


class Compiled:
    def __init__(self, layers: Layers, places: Places) -> None:
        self.layers = layers
        self.root, self.home = layers.root, os.path.realpath(places.home)
        self.root_path = Path(layers.root)
        self.user_folder = os.path.abspath(places.user)
        self.stack = stack = Stack(layers)
        self.files = tuple(layer.file for layer in stack.files)
        self.index = RuleIndex(stack.rules, self.home)

        settings = stack.settings
        self.includes = self._absolute(settings.workspace.include)
        self.readable = self._absolute(settings.sandbox.read)
        self.writable = self._absolute(settings.sandbox.write)
        lent = [file for profile in settings.credentials.values() for file in profile.files]
        self.protection = Protection(places, self.root, self._placed(*settings.sandbox.hide, *lent))

        guards = [pattern for paths in self.index.paths.values() for _, pattern in paths.guards]
        self.link_finder = LinkFinder([*self.protection.anchors(), *(g.anchor for g in guards)])
        self.searches = Searches()

    def _absolute(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        plain = (expand(path).removesuffix("/**") for path in paths)
        return tuple(normal(joined(self.root, path, self.home)) for path in plain)

    def _placed(self, *globs: str) -> list[PathPattern]:
        return [PathGlob.parse(text).placed(self.root, self.home) for text in globs]
