"""Calls on a change_store, with no gate."""

import os
import random

from nbgate.changes.entries import USUAL_MODE, Entry, Form, Node
from nbgate.changes.files.nofollow import look

MB = 2**20


def noise(size, seed=0):
    """Bytes that do not compress."""
    return random.Random(seed).randbytes(size)


def staged(change_store, key, path, content):
    """A `content` of None deletes the file."""
    change_set, before = change_store.change_set(key), look(str(path))
    node = Node(Form.FILE, before.mode if before else USUAL_MODE)
    after = None if content is None else change_set.contents.put([content], node)
    change_set.add([Entry(str(path), before, after)])
    return change_set


def applied(change_store, key, path, content):
    """Returns what the call's end reports."""
    change_set = staged(change_store, key, path, content)
    change_set.apply()
    return change_set.close()


def earlier(change_store, key):
    """The content that undoing a call would restore, or None if it is gone."""
    change_set = change_store.change_set(key).load()
    copy = change_set.contents.of(change_set.made[0].before)
    return copy and copy.read_bytes()


def on_disk(folder):
    """The bytes that the files below it take. Hard links count once."""
    found = [os.lstat(f"{top}/{name}") for top, _, names in os.walk(folder) for name in names]
    return sum({status.st_ino: status.st_blocks * 512 for status in found}.values())
