"""Edits that often leave JSON or TOML well formed, and so get further than random bytes do."""

import re

from tests.fuzz.targets import as_bytes

_VALUE = re.compile(rb""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|-?\d+|true|false|null|\[[^\[\]\n]*\]""")
_ODD = [
    *('""', '" "', '"\\u0000"', '"\\n"', '"*"', '"/"', '"~x"', '".."', '"é"', f'"{"x" * 300}"'),
    *("0", "1", "-1", "2.5", "1e300", str(2**31), str(2**63), "true", "null", "[]", "[[]]", "{}"),
]


class Editor:
    def __init__(self, module):
        self.seeds, self.words = as_bytes(module.SEEDS), as_bytes(module.WORDS)
        self._values = [value for seed in self.seeds for value in _VALUE.findall(seed)]

    def edit(self, data, chance):
        values = list(_VALUE.finditer(data))
        if values and chance.random() < 0.6:
            start, end = chance.choice(values).span()
            pieces = chance.choice([as_bytes(_ODD), self._values])
        else:
            start = chance.randint(0, len(data))
            end = start + chance.choice([0, 0, 1, 3])
            pieces = chance.choice([self.words, self.words, self.seeds, [b"", chance.randbytes(1)]])
        return data[:start] + chance.choice(pieces) + data[end:]
