"""Workbooks: the values of each sheet, and the formulas, charts and macros that are lost."""

from collections import Counter
from collections.abc import Iterator

from nbgate.diffs.inside.engine.report import TablePair
from nbgate.diffs.inside.finding import NO_CHANGE, DiffFinding, listed, many, named
from nbgate.diffs.inside.task import Task
from nbgate.tables.table import Table
from nbgate.tables.workbook import Grid, Workbook, sheet_table
from nbgate.tables.workbook_parts import Address, SheetParts, WorkbookParts, parts_of

_Sheets = dict[str, Grid]
_CELL_BYTES = 8


def compare(task: Task, found: DiffFinding) -> Iterator[TablePair]:
    old_parts, new_parts = (parts_of(path) if path else None for path in (task.before, task.after))
    old = _grids(task.before, old_parts, None, {})
    new = _grids(task.after, new_parts, old_parts, old)
    if not (task.before and task.after):
        sheets = old or new
        found.say(f"{many(len(sheets), 'sheet')}: {_sizes(sheets, list(sheets))}", loss=bool(old))
        yield from (_unpaired(name, grid, is_old=bool(old)) for name, grid in sheets.items())
        return
    matched = _matched_sheets(old, new)
    removed = [name for name in old if name not in matched]
    added = [name for name in new if name not in matched.values()]
    if removed:
        found.say(f"{many(len(removed), 'sheet')} removed: {_sizes(old, removed)}", loss=True)
    if added:
        found.say(f"{many(len(added), 'sheet')} added: {_sizes(new, added)}", adds=True)
    if renamed := [f"{named(a)} → {named(b)}" for a, b in matched.items() if a != b]:
        found.say(f"{many(len(renamed), 'sheet')} renamed: {listed(renamed)}")
    if old_parts:
        _formulas(found, old_parts, new_parts or WorkbookParts(), matched)
        _other_parts(found, old_parts, new_parts or WorkbookParts(), matched)
    else:
        found.not_compared("formulas, charts and macros, since only values are read in this format")
    # As text, since True equals 1.
    changed = [name for name, now in matched.items() if repr(old[name]) != repr(new[now])]
    if found.facts and not (changed or removed or added):
        found.say(NO_CHANGE)
    for name in changed:
        yield TablePair(matched[name], *_tables(old[name], new[matched[name]]))
    yield from (_unpaired(name, old[name], is_old=True) for name in removed)
    yield from (_unpaired(name, new[name], is_old=False) for name in added)


def _grids(
    path: str | None, parts: WorkbookParts | None, earlier: WorkbookParts | None, old: _Sheets
) -> _Sheets:
    """A formula with no stored result has that of the same formula before, or else its own text."""
    if path is None:
        return {}
    book, grids = Workbook(path), {}
    for name in book.sheets:
        sheet = parts.sheets[name] if parts else SheetParts()
        was = earlier.sheets.get(name, SheetParts()).formulas if earlier and name in old else {}
        instead: dict[Address, object] = {}
        for row, column in sheet.uncalculated:
            formula = sheet.formulas[row, column]
            is_known = was.get((row, column)) == formula and row < len(old[name])
            is_known = is_known and column < len(old[name][row])
            instead[row, column] = old[name][row][column] if is_known else f"={formula}"
        grids[name] = book.grid(name, instead)
    return grids


def _matched_sheets(old: _Sheets, new: _Sheets) -> dict[str, str]:
    """The new name of each sheet that stays. One was renamed if its column names are the same."""
    matched = {name: name for name in old if name in new}
    headers = {n: sheet_table(grid, exact=True).names for n, grid in new.items() if n not in old}
    for name in (name for name in old if name not in new and headers):
        own = set(sheet_table(old[name], exact=True).names)
        # `to_excel` adds a column for the index.
        alike = [
            other for other, names in headers.items() if own and own - {""} == set(names) - {""}
        ]
        if alike:
            matched[name] = max(alike, key=lambda other: new[other] == old[name])
            del headers[matched[name]]
    return matched


def _tables(old: Grid, new: Grid) -> tuple[Table, Table]:
    """If the versions disagree on their header, the columns are known by their letters."""
    before, after = sheet_table(old, exact=True), sheet_table(new, exact=True)
    is_empty = not (before.names and after.names)
    if is_empty or (before.has_header == after.has_header and set(before.names) & set(after.names)):
        return before, after
    before, after = (sheet_table(grid, exact=True, find_header=False) for grid in (old, new))
    return before, after


def _unpaired(name: str, grid: Grid, *, is_old: bool) -> TablePair:
    table = sheet_table(grid, exact=True)
    return TablePair(name, table, None) if is_old else TablePair(name, None, table)


def _sizes(sheets: _Sheets, names: list[str]) -> str:
    def rows(name: str) -> int:
        return sum(batch.num_rows for batch in sheet_table(sheets[name], exact=True).batches())

    return listed([f"{named(name)} ({many(rows(name), 'row')})" for name in names])


def _formulas(
    found: DiffFinding, old: WorkbookParts, new: WorkbookParts, matched: dict[str, str]
) -> None:
    counts: dict[str, Counter[str]] = {how: Counter() for how in ("lost", "changed", "added")}
    uncalculated = 0
    for name, sheet in old.sheets.items():
        now = new.sheets.get(matched.get(name, ""), SheetParts())
        before, after = Counter(sheet.formulas.values()), Counter(now.formulas.values())
        dropped, gained = (before - after).total(), (after - before).total()
        # One that gives way to a value in its own cell is lost, whatever else is added.
        if sheet.formulas.keys() & now.formulas.keys():
            changed = sum(now.formulas.get(at, text) != text for at, text in sheet.formulas.items())
            changed = changed if len(sheet.formulas) == len(now.formulas) else min(dropped, gained)
        else:
            changed = 0
        counts["changed"][name] = changed
        counts["lost"][name], counts["added"][name] = dropped - changed, gained - changed
        uncalculated += len(now.uncalculated - sheet.uncalculated)
    for how, by_sheet in counts.items():
        if by_sheet := +by_sheet:
            where = listed([f"{named(name)} ({count:,})" for name, count in by_sheet.most_common()])
            found.say(
                f"{many(by_sheet.total(), 'formula')} {how}, in {where}",
                loss=how == "lost",
                keeps=how == "added",
            )
    found.lost += _CELL_BYTES * (+counts["lost"]).total()
    if uncalculated:
        found.say(
            f"{many(uncalculated, 'formula')} with no stored result, which pandas reads as missing "
            "until a spreadsheet program saves the file"
        )


def _other_parts(
    found: DiffFinding, old: WorkbookParts, new: WorkbookParts, matched: dict[str, str]
) -> None:
    if old.macros != new.macros:
        how = "lost" if not new.macros else "changed" if old.macros else "new"
        found.say(f"Its macros are {how}", loss=bool(old.macros))
    for how, counts in (("lost", old.counts - new.counts), ("added", new.counts - old.counts)):
        for noun, count in counts.items():
            found.say(f"{many(count, noun)} {how}", loss=how == "lost", keeps=True)
    if new.styles < old.styles:
        found.say(f"Fewer cell formats: {old.styles:,} → {new.styles:,}")
    if hidden := [named(b) for a, b in matched.items() if b in new.hidden and a not in old.hidden]:
        found.say(f"{many(len(hidden), 'sheet')} hidden: {listed(hidden)}")
