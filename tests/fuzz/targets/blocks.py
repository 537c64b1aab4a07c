"""However a packed content is damaged, reading it gives that very content or an `OSError`."""

import re
from contextlib import nullcontext
from random import Random

from nbgate.changes.entries import Form, Node
from nbgate.changes.store import layout
from nbgate.changes.store.contents import Contents
from nbgate.changes.store.packing import pack

# Before `|` is the recipe, in which `@N` is its true line N. After it is the first block, in which
# `@N` is its true part N.
SEEDS = ["@*|@*", "@0\n@1\n@2\n@3\n@4\n@5\n@6\n@7\n|@*", "@*|@0@1@2@3", "@0\n@2\n@1\n|@*"]
WORDS = [*"@*|\n 019", "@1", "\r", "hole", "5 hole\n", "9" * 18, b"\xff", b"\x28\xb5\x2f\xfd"]
_PARTS = 4


def target(folder):
    home, chance = folder / "store" / "call", Random(0)
    content = bytes(chance.choices(b"abc\n", k=max(layout.MIN_PACKED, 2**18)))
    node = Contents(home).put([content], Node(Form.FILE))
    pack(home)
    (recipe,) = home.glob(f"*{layout.RECIPE}")
    block = layout.blocks_of(home.parent) / re.search("[0-9a-f]{64}", recipe.read_text())[0]
    frame, size = block.read_bytes(), block.stat().st_size // _PARTS + 1
    parts = [frame[n : n + size] for n in range(0, len(frame), size)]
    true = {recipe: (recipe.read_bytes(), recipe.read_bytes().split(b"\n")), block: (frame, parts)}

    def check(data):
        for (file, versions), given in zip(true.items(), data.partition(b"|")[::2], strict=True):
            file.write_bytes(_filled_in(given, *versions))
        try:
            assert Contents(home).read(node) == content
        except OSError:
            assert Contents(home).of(node) is None
            return False
        return True

    return nullcontext(check)


def _filled_in(given, whole, parts):
    def part(found):
        return whole if found[1] == b"*" else b"".join(parts[int(found[1]) :][:1])

    return re.sub(rb"@([\d*])", part, given)
