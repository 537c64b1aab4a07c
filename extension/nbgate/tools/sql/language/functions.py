"""Find the functions whose effects a read-only transaction does not stop.

This goes by words and not by the tree, since PostgreSQL also calls `f(x)` when given `x.f`.
"""

import re

from sqlglot.tokenizer_core import TokenType

from nbgate.tools.sql.language.syntax import Piece

SEQUENCES = ("nextval", "setval")

_EFFECTS = re.compile(
    "|".join(
        (
            *SEQUENCES,
            # PostgreSQL: settings, files, other sessions, other servers, and SQL held in a string.
            r"set_config|lo_(import|export|unlink|create?|put|truncate\w*|from_bytea)|lowrite",
            r"dblink\w*|postgres_fdw_\w+|http(_(get|post|put|patch|delete|head))?",
            r"(query|cursor)_to_xml\w*|ts_(stat|rewrite)|crosstab\d?|connectby|xpath_table",
            r"pg_(terminate|cancel|reload|rotate|promote|switch|create|drop|copy|notify)\w*",
            r"pg_(read|ls|file|log|logical|backup|advisory|try_advisory|stat_reset)(_\w+)?",
            r"(brin_(de)?summarize|gin_clean)\w+|heap_force_\w+|autoprewarm_\w+",
            # DuckDB and SQLite.
            r"(force_)?checkpoint|(en|dis)able_(logging|profiling)|\w+_external_resource\w*",
            r"load_extension|writefile|fts3_tokenizer",
            # Others.
            r"load_file|get_lock|release_(all_)?locks?|sys_exec|openquery|openrowset|system\$\w+",
        )
    )
)
# PostgreSQL keeps its administration under `pg_`, so of those functions only these are reads.
_HARMLESS = re.compile(
    r"pg_(get|is|has|current_(wal|snapshot|logfile)|last|input|partition|column|options|encoding"
    r"|stat_get|describe|identify|size|sleep|timezone)(_\w+)?"
    r"|pg_\w+_(size|is_visible|time|pids?|encoding)|pg_(typeof|wal_lsn_diff|stat_statements)"
)
_NAMES = (TokenType.VAR, TokenType.IDENTIFIER)


def with_effects(statement: Piece) -> list[str]:
    """The names of those that a statement calls."""
    tokens, found = statement.tokens, []
    for n, token in enumerate(tokens):
        if token.token_type not in _NAMES:
            continue
        name = token.text.lower()
        called = n + 1 < len(tokens) and tokens[n + 1].token_type is TokenType.L_PAREN
        dotted = n > 0 and tokens[n - 1].token_type is TokenType.DOT
        listed = _EFFECTS.fullmatch(name) and (called or (dotted and "_" in name))
        if listed or (called and name.startswith("pg_") and not _HARMLESS.fullmatch(name)):
            found.append(name)
    return found
