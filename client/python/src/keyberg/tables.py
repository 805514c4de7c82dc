"""Encrypted Iceberg tables, as "keyberg-table serve" lets this user see them.

Start with `read`. Every function takes `address`, by default $KEYBERG_TABLE_ADDR, and the
settings of `keyberg.Client` other than `capabilities`. Each raises `keyberg.Error`.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict, TypeVar

import pyarrow as pa
from pyarrow import flight

from keyberg._client import Client
from keyberg._flight import Call
from keyberg._link import Link
from keyberg._scan import open_reader

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

__all__ = ["Plan", "list_tables", "plan", "read", "read_ticket"]

_T = TypeVar("_T")


class _Settings(TypedDict, total=False):
    address: str | os.PathLike[str] | None
    user: str | None
    source: str | None
    tags: Iterable[str] | None
    wait: float
    timeout: float | None
    tls_ca_file: str | os.PathLike[str] | None
    tls_cert_file: str | os.PathLike[str] | None
    tls_key_file: str | os.PathLike[str] | None
    tls_server_name: str | None
    token_file: str | os.PathLike[str] | None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """One query of one snapshot, in parts. It can be pickled.

    Attributes:
        schema: That of every part.
        tickets: One for each part, for `read_ticket`. Some parts may be empty.
    """

    schema: pa.Schema
    tickets: tuple[bytes, ...] = field(repr=False)


def read(
    table: str,
    *,
    columns: Iterable[str] | None = None,
    filter: str | Mapping[str, Any] | None = None,
    snapshot: int | str | None = None,
    endpoints: int | None = None,
    **settings: Unpack[_Settings],
) -> pa.RecordBatchReader:
    """Return the rows that the user may see, in no order, for one pass.

    A refusal comes from this call. A later failure comes from the reader, which never
    ends as if it were whole. Closing or dropping it cancels the query. A second pass
    raises ValueError.

    Args:
        table: Such as "sales.customers".
        columns: Top-level names, in the order wanted. By default all that the user may see.
        filter: A SQL condition, or an Iceberg expression as a dict. It sees masked values.
        snapshot: An id, a branch or a tag. By default the current one, which is all that
            a restricted user gets unless the server allows more.
        endpoints: The number of parts. By default as the server chooses. Rows that it must
            shuffle come in one.
    """
    link = _link(settings)
    planned = _plan(link, table, columns, filter, snapshot, endpoints)
    return open_reader(link, planned.tickets, planned.schema)


def plan(
    table: str,
    *,
    columns: Iterable[str] | None = None,
    filter: str | Mapping[str, Any] | None = None,
    snapshot: int | str | None = None,
    endpoints: int | None = None,
    **settings: Unpack[_Settings],
) -> Plan:
    """Split the query of `read` into parts, and read none of them."""
    return _plan(_link(settings), table, columns, filter, snapshot, endpoints)


def read_ticket(ticket: bytes, **settings: Unpack[_Settings]) -> pa.RecordBatchReader:
    """Read one part of a `Plan` from any replica, as the user who planned it."""
    return open_reader(_link(settings), [bytes(memoryview(ticket))])


def list_tables(**settings: Unpack[_Settings]) -> list[str]:
    """Return the names of the tables that the user may read, sorted."""
    infos = _call(_link(settings), lambda client, options: list(client.list_flights(b"", options)))
    return sorted(b".".join(info.descriptor.path).decode() for info in infos)


def _link(settings: _Settings) -> Link:
    if unknown := settings.keys() - _Settings.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
    address = settings.get("address") or os.environ.get("KEYBERG_TABLE_ADDR")
    if not address:
        raise ValueError('give address, or set KEYBERG_TABLE_ADDR, to where "keyberg-table serve" listens')
    if isinstance(address, os.PathLike):
        address = "unix:" + os.fspath(address)
    arguments: dict[str, Any] = {**settings, "address": address}
    return Client(**arguments)._link


def _plan(
    link: Link,
    table: str,
    columns: Iterable[str] | None,
    filter: str | Mapping[str, Any] | None,
    snapshot: int | str | None,
    endpoints: int | None,
) -> Plan:
    query: dict[str, Any] = {"table": table}
    if isinstance(columns, str):
        raise TypeError(f"columns is a list, not one string; write columns=[{columns!r}]")
    if columns is not None:
        query["columns"] = list(columns)
        if not query["columns"]:
            raise ValueError("columns is empty; name at least one, or give None for all")
    if filter is not None:
        if not isinstance(filter, str | Mapping):
            raise TypeError(
                f"filter is of type {type(filter).__name__};"
                " give a SQL condition as a string, or an Iceberg expression as a dict"
            )
        query["filter"] = dict(filter) if isinstance(filter, Mapping) else filter
    if snapshot is not None:
        if snapshot == "":
            raise ValueError("snapshot is empty; name one, or give None for the current one")
        query["snapshot"] = str(snapshot)
    if endpoints is not None:
        if endpoints < 1:
            raise ValueError(f"endpoints is {endpoints}; give 1 or more, or None")
        query["endpoints"] = endpoints

    descriptor = flight.FlightDescriptor.for_command(json.dumps(query, allow_nan=False))
    info = _call(link, lambda client, options: client.get_flight_info(descriptor, options))
    # Locations are ignored, so that credentials go to the given address and to no other.
    return Plan(schema=info.schema, tickets=tuple(part.ticket.ticket for part in info.endpoints))


def _call(link: Link, method: Callable[[Any, Any], _T]) -> _T:
    def attempt() -> _T:
        call = Call(link)
        with call.translated():
            return method(call.client, call.options(link.settings.timeout))

    return link.retry(attempt)
