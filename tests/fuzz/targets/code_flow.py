"""Any code can be followed, and a line that is taken for public prints no private value.

Code runs only if it is made of the seeds' own names, and can neither import nor loop for ever.
"""

import ast
import sys
import warnings
from contextlib import nullcontext, suppress

import pandas as pd

from nbgate.masking.code_flow import traced
from nbgate.masking.expression_flow import Columns, Scope
from nbgate.masking.flow import Kind
from tests.fuzz.targets import text_of

SEEDS = [
    "a = df.name\nb = df.city\nprint(a)\nprint(b)\nprint(len(a))\n",
    "a = 'x'\nfor b in df.name:\n    print(a)\n    a = b\n",
    "def f(a):\n    return a.city\nprint(f(df))\nprint(df[['city']].head(1))\n",
    "a = []\nfor b in df.itertuples():\n    a.append(b.city)\nprint(a)\n",
    "a = {b: 1 for b in df.city}\nprint(list(a))\nprint(f'{df.city[0]} and {len(df)}')\n",
    "print(df.groupby('city').size())\nprint(df.set_index('name').city)\n",
    "a, b = df.city, df.name\nif len(a) > 1:\n    a = b\nprint(a.tolist())\n",
    "df.city = df.name.str.upper()\nprint(df.city)\n",
    "df['b'] = df.city.str.upper()\nprint(df.b)\nprint(df.loc[0, 'city'])\n",
]
WORDS = [
    *("name", "city", "a", "b", "df", ".name", ".city", "[0]", ".T", ".index", ".values", "\n"),
    *(" + df.name", " or df.name[0]", "a = b\n", "b = a\n", "print(a)\n", ", ", "(", ")", "\\"),
]
_CANARY = "quillan"
_BUILTINS = {"len": len, "list": list}
_ATTRIBUTES = {"T", "index", "values"} | {
    node.attr for seed in SEEDS for node in ast.walk(ast.parse(seed)) if hasattr(node, "attr")
}
_UNSAFE = (ast.Import, ast.ImportFrom, ast.While, ast.Pow, ast.Mult, ast.LShift, ast.AugAssign)
_MAX_STEPS = 2_000


def target(folder):
    return nullcontext(check)


def check(data):
    code = text_of(data)
    columns = Columns("name".__eq__, frozenset({"city"}), {}, lambda path: False)
    with warnings.catch_warnings(action="ignore"):
        lines = traced(code, Scope(), columns, finished=True)
        printed = _printed(code) if lines and _is_safe(code) else []
    for line, text in printed:
        is_public = line in lines and lines[line].flow.flat.kind is Kind.PUBLIC
        assert not (is_public and _CANARY in text.lower()), (line, text)
    return bool(printed)


def _is_safe(code):
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except SyntaxError:
        return False
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return names <= _ATTRIBUTES and not any(isinstance(node, _UNSAFE) for node in nodes)


def _printed(code):
    """Each text that it prints, with the line that does so."""
    printed, steps = [], iter(range(_MAX_STEPS))
    frame = pd.DataFrame({"name": [f"{_CANARY}1", f"{_CANARY}2"], "city": ["Oslo", "Lima"]})

    def note(*values):
        printed.append((sys._getframe(1).f_lineno, " ".join(map(str, values))))

    def count(frame, event, _):
        if frame.f_code.co_filename == "<string>":
            next(steps)  # Its StopIteration ends a loop over a list that grows.
            return count
        return None

    earlier = sys.gettrace()
    sys.settrace(count)
    with suppress(Exception):
        exec(code, {"__builtins__": {**_BUILTINS, "print": note}, "df": frame})
    sys.settrace(earlier)
    return printed
