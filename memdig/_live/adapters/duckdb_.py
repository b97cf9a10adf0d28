"""DuckDB's connections, sized by the database's own account of its memory.

The question goes through a cursor of its own, which leaves the user's transaction and pending
result alone.
"""

from typing import Any

import duckdb

from .formula import Formula

# Measured with glibc's malloc: the catalog of built-in functions, and a connection's settings.
_DATABASE_BYTES, _CONNECTION_BYTES = 3_000_000, 5_000


def _ask(connection: Any, query: str) -> int:
    with duckdb.DuckDBPyConnection.cursor(connection) as cursor:
        return int(cursor.execute(query).fetchone()[0])


def _is_same_database(one: Any, other: Any) -> bool:
    """Each database numbers its connections, so a number that is skipped went to the other."""
    first, between, last = (_ask(c, "select current_connection_id()") for c in (one, other, one))
    return first < between < last and last - first > 1


def _connections(connections: list[Any], _: set[Any]) -> list[int]:
    sizes = []
    databases: list[tuple[int, Any]] = []
    for connection in connections:
        try:
            used = _ask(connection, "select sum(memory_usage_bytes) from duckdb_memory()")
        except duckdb.ConnectionException:  # closed
            sizes.append(0)
            continue
        if any(used == same and _is_same_database(connection, other) for same, other in databases):
            sizes.append(_CONNECTION_BYTES)
        else:
            databases.append((used, connection))
            # Once there is data, the unused ends of its blocks make up for the catalog.
            sizes.append(max(used, _DATABASE_BYTES) + _CONNECTION_BYTES)
    return sizes


FORMULAS = {"duckdb.DuckDBPyConnection": Formula(_connections)}
