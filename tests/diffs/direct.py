"""Run the worker's comparers in this process, which is far quicker than a sandbox for each."""

import tempfile
from pathlib import Path

from nbgate.diffs.inside.task import Task
from nbgate.diffs.inside.worker import list_rows, summary
from nbgate.diffs.registry import DATABASE, comparer_for
from nbgate.diffs.summaries import SummaryReport

SAME = "No value changed"


class Compared:
    """Two versions of a file. Each is text, bytes or None. A failure is raised, not worded."""

    def __init__(self, folder, name, before, after):
        contents = [each.encode() if isinstance(each, str) else each for each in (before, after)]
        folder = Path(tempfile.mkdtemp(dir=folder))
        paths = [None if each is None else str(folder / str(n)) for n, each in enumerate(contents)]
        for path, content in zip(paths, contents, strict=True):
            if path:
                Path(path).write_bytes(content)
        comparer = comparer_for(name, [each[:512] for each in contents if each is not None])
        sides = (
            {"files": {"": paths}}
            if comparer is DATABASE
            else dict(zip(("before", "after"), paths, strict=True))
        )
        self._task = {"place": 0, "name": name, "reader": comparer.name, **sides}
        self.report = SummaryReport(place=0, **vars(summary(Task(**self._task))))
        self.facts = [fact.text for fact in self.report.facts]
        self.losses = [fact.text for fact in self.report.facts if fact.tone == "loss"]
        self.columns = {column.name: column for column in self.report.columns}
        self.samples = {sample.kind: sample for sample in self.report.samples}

    def rows(self, kind, **more):
        usual = {"table": 0, "column": None, "text": "", "start": 0, "count": 200, "width": 30}
        return list_rows(Task(**self._task, rows={"kind": kind, **usual, **more}))
