"""Compare the categories of a column, which a file keeps beside its values."""

from nbgate.diffs.inside.engine.columns import ColumnPair
from nbgate.diffs.inside.finding import DiffFinding, named


def compare(found: DiffFinding, column: ColumnPair, table: str) -> None:
    old, new = column.old.categories, column.new.categories
    if not old or (column.new.declared == "category" and new is None):
        return
    name, kept = named(column.name), set(new or ())
    # A category that goes with its rows is told with them.
    gone = [each for each in old if each not in kept]
    used = set(column.old.values.unique().to_pylist()) if gone else set()
    changes = [("unused", str(each), "") for each in gone if each not in used]
    if changes:
        count = len(changes)
        noun = "category" if count == 1 else "categories"
        found.say(f"{name}: {count:,} unused {noun} lost", loss=True)
    schema, had = column.old.version.table.schema, set(old)
    kind = schema.field(column.old.place).type if schema else None
    is_ordered = bool(getattr(kind, "ordered", False))
    before, after = [c for c in old if c in kept], [c for c in new or () if c in had]
    # Other writers than pandas list unordered categories as they meet them.
    if before != after and (is_ordered or (schema and schema.pandas_metadata)):
        found.say(f"{name}: its categories are in a new order", loss=is_ordered)
        changes.append(("order", ", ".join(map(str, before)), ", ".join(map(str, after))))
    found.contrast("change", ("of", f"categories of {name}"), changes, table)
