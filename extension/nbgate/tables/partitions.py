"""The columns that a dataset keeps in the names of its folders."""

from urllib.parse import unquote

from nbgate.tables import formats

PART_FORMATS = (formats.PARQUET, formats.CSV, formats.ARROW)

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str) -> dict[str, str | None]:
    """The values in folder names such as `year=2024`."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1] if "=" in folder)
    return {unquote(name): None if v == _NULL_PARTITION else unquote(v) for name, _, v in pairs}
