"""The first cell of an exported notebook: all that follows the blank line, as it stands."""

import os as _os
import pathlib as _pathlib
import re as _re
import subprocess as _subprocess
import sys as _sys
from typing import Any


class Workspace:
    """Runs programs and changes files. Paths start from the current folder."""

    def __init__(self, root: str) -> None:
        start = globals().setdefault("_start", _os.getcwd())
        self.root = _pathlib.Path(start, root).resolve()

    def cd(self, folder: str) -> None:
        _os.chdir(self.root / folder)

    def shell(self, command: str) -> None:
        self._run("bash", "-c", "--", command)

    def write_file(self, path: str, text: str, encoding: str = "utf-8", newline: str = "") -> None:
        self.make_folder(_os.path.dirname(path))
        _pathlib.Path(path).write_text(text, encoding, "surrogateescape", newline)

    def edit_file(
        self, path: str, old: str, new: str, every: bool = False, encoding: str = "utf-8"
    ) -> None:
        file = _pathlib.Path(path)
        text = file.read_bytes().decode(encoding, "surrogateescape")
        if old not in text or (text.count(old) > 1 and not every):
            raise ValueError(f"The text to replace occurs {text.count(old)} times in {path}.")
        file.write_bytes(text.replace(old, new).encode(encoding, "surrogateescape"))

    def make_folder(self, path: str) -> None:
        _pathlib.Path(path).mkdir(parents=True, exist_ok=True)

    def duckdb(
        self, query: str, database: str = ":memory:", into: str = "", /, **tables: Any
    ) -> None:
        import duckdb

        with duckdb.connect(database) as connection:
            for name, table in tables.items():
                connection.register(name, table)
            connection.execute(query)
            if into:
                self._save(connection.df(), into)

    def check_csv(self, *paths: str) -> None:
        """Stop if DuckDB would convert text that the run kept as it is, such as `yes` to true."""
        import duckdb

        day, number = r"\d{4}-\d\d-\d\d", r"((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?"
        spellings = {
            "BOOLEAN": "true|false",
            "TIME": r"\d\d:\d\d:\d\d(\.\d+)?",
            "DATE": day,
            "TIMESTAMP": rf"{day}([ T]\d\d:\d\d.*)?",
            "VARCHAR": "",
        }
        for path in paths:
            with duckdb.connect() as connection:
                try:
                    typed = connection.read_csv(path)
                except duckdb.Error:
                    continue  # The query has options for it, or will stop by itself.
                text = connection.read_csv(path, all_varchar=True)
                for place, (name, kind) in enumerate(zip(typed.columns, typed.types, strict=True)):
                    usual = spellings.get(str(kind).split()[0], rf"[-+]?({number}|inf\w*|nan)")
                    odd = f"NOT regexp_full_match(trim(#{place + 1}), '{usual}', 'i')"
                    if usual and text.filter(odd).limit(1).fetchall():
                        self.stop(
                            f"Plain DuckDB reads the column {name} of {path} as {kind}, but the "
                            f"run read it as text. Give read_csv types = {{{name!r}: 'VARCHAR'}} "
                            "in the query, then delete the line with check_csv."
                        )

    def sqlite(self, query: str, database: str, into: str = "") -> None:
        import contextlib
        import sqlite3

        with contextlib.closing(sqlite3.connect(database)) as connection:
            if into:
                self._save(self._read(query, connection), into)
            else:
                connection.executescript(query)

    def sql(self, query: str, url: str, into: str = "") -> None:
        import sqlalchemy

        with sqlalchemy.create_engine(url).begin() as connection:
            connection.execution_options(no_parameters=True)
            if into:
                self._save(self._read(query, connection), into)
            else:
                connection.exec_driver_sql(query)

    def duckdb_rows(self, query: str, database: str = ":memory:", /, **tables: Any) -> Any:
        import duckdb

        with duckdb.connect(database) as connection:
            for name, table in tables.items():
                connection.register(name, table)
            return connection.execute(query).df()

    def sqlite_rows(self, query: str, database: str) -> Any:
        return self.sql_rows(query, f"sqlite:///{database}")

    def sql_rows(self, query: str, url: str) -> Any:
        import pandas
        import sqlalchemy

        with sqlalchemy.create_engine(url).connect() as connection:
            return pandas.read_sql_query(query, connection.execution_options(no_parameters=True))

    def git_commit(self, message: str, paths: list[str] | None = None) -> None:
        """`paths` start from the top of the repository."""
        names = [f":(top,literal){path}" for path in paths or ()]
        if names:
            self._run("git", "update-index", "--add", "--remove", "--", *paths or (), at_top=True)
        which = ["--", *names] if names else ["--all"]
        self._run("git", "commit", "--cleanup=whitespace", f"--message={message}", *which)

    def rooted(self, code: str) -> str:
        """Put this workspace's path where the original's stood."""
        if not _re.fullmatch(r"[\w/.+@-]+", str(self.root)):
            raise ValueError(f"{self.root} would need quoting. Put it into this step yourself.")
        return code.replace("<workspace>", str(self.root))

    def missing(self, what: str) -> Any:
        raise NotImplementedError(f"Fill this in first: {what}.")

    def stop(self, why: str) -> None:
        raise RuntimeError(why)

    def _read(self, query: str, connection: Any) -> Any:
        import pandas

        return pandas.read_sql_query(query, connection, dtype_backend="pyarrow")

    def _save(self, frame: Any, path: str) -> None:
        self.make_folder(_os.path.dirname(path))
        suffix = _os.path.splitext(path)[1].lower()
        if suffix in (".csv", ".tsv"):
            frame.to_csv(path, sep="," if suffix == ".csv" else "\t", index=False)
        elif suffix in (".jsonl", ".ndjson"):
            frame.to_json(path, orient="records", lines=True, date_format="iso")
        else:
            (frame.to_parquet if suffix == ".parquet" else frame.to_feather)(path)

    def _run(self, *argv: str, at_top: bool = False) -> None:
        top = ["git", "rev-parse", "--show-toplevel"]
        path = _os.pathsep.join([_os.path.dirname(_sys.executable), *_os.get_exec_path()])
        with _subprocess.Popen(
            argv,
            cwd=_subprocess.check_output(top).removesuffix(b"\n") if at_top else None,
            env={**_os.environ, "PATH": path},
            stdin=_subprocess.DEVNULL,
            stdout=_subprocess.PIPE,
            stderr=_subprocess.STDOUT,
            errors="replace",
        ) as process:
            _sys.stdout.writelines(process.stdout or ())
        if process.returncode:
            raise _subprocess.CalledProcessError(process.returncode, argv[0])
