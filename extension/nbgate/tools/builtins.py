"""The tools that work on files and run programs."""

from nbgate.tools.base import Tool
from nbgate.tools.fetch import Fetch
from nbgate.tools.files.edit import EditFile
from nbgate.tools.files.listing import ListFiles
from nbgate.tools.files.read import ReadFile
from nbgate.tools.files.search import Search
from nbgate.tools.files.write import WriteFile
from nbgate.tools.git_commit import GitCommit
from nbgate.tools.python.tool import Python
from nbgate.tools.shell import Shell
from nbgate.tools.sql.tool import Sql


def builtin_tools() -> list[Tool]:
    return [
        ReadFile(),
        ListFiles(),
        Search(),
        WriteFile(),
        EditFile(),
        Shell(),
        Python(),
        Fetch(),
        Sql(),
        GitCommit(),
    ]
