"""The addresses that `mobius ctl block` has added, in an SQLite file beside the state file."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from operator import itemgetter
from pathlib import Path

from mobius._shared import ranges
from mobius._shared.files import make_folder
from mobius.errors import MobiusError
from mobius.policy.addresses import IPV6, spell_span
from mobius.policy.lists import MAX_ITEMS, AddressList

FORMAT_VERSION = 1
_MODE = 0o640
_FEW = 16  # a change of more prefixes makes the list anew
_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS blocks (
        start BLOB, free INTEGER, expires REAL, PRIMARY KEY (start, free)) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS expiring ON blocks (expires) WHERE expires IS NOT NULL;
    PRAGMA user_version = {FORMAT_VERSION};
"""

Span = tuple[int, int]
_Key = tuple[bytes, int]  # a prefix: its first address, and its count of free bits


def _key(start: int, free: int) -> _Key:
    return start.to_bytes(17), free


def _keys(spans: Iterable[Span]) -> Iterator[_Key]:
    for low, high in spans:
        if low == high:
            yield low.to_bytes(17), 0
        else:
            yield from (_key(*block) for block in ranges.aligned_blocks(low, high))


def _span(start: bytes, free: int) -> Span:
    low = int.from_bytes(start)
    return low, low | (1 << free) - 1


def _with(addresses: AddressList, spans: Sequence[Span]) -> AddressList:
    if len(spans) > _FEW:
        return AddressList.of(chain(addresses.spans(), spans))
    for span in spans:
        addresses = addresses.replaced(*span, [span])
    return addresses


class BlockStore:
    """Each change is stored only if `apply` takes the new list. One thread uses it at a time."""

    def __init__(self, state_path: Path, apply: Callable[[AddressList], None]) -> None:
        self._apply = apply
        self.path = state_path.with_name(f"{state_path.stem}.blocks")
        self.addresses = AddressList.of()
        self.count = 0  # of prefixes
        self._next_expiry: float | None = None
        self._seen: tuple[int, int] | None = None  # the file's size and time

    def load(self) -> None:
        """Unless the file is as this store left it; another controller may have changed it."""
        if self.path.exists() and self._seen != self._stamp():
            with self._transaction() as database:
                database.execute("DELETE FROM blocks WHERE expires <= ?", [time.time()])
                (self.count,) = database.execute("SELECT count(*) FROM blocks").fetchone()
                self.addresses = self._all(database)
            self._apply(self.addresses)

    def add(self, spans: Sequence[Span], ttl: float | None) -> int:
        """Returns how many prefixes are new. The others only take the new time to live."""
        expires, spans = ttl and time.time() + ttl, sorted(spans, key=itemgetter(0))

        def each(statement: str) -> int:
            return database.executemany(statement, ((*k, expires) for k in _keys(spans))).rowcount

        with self._transaction() as database:
            added = each("INSERT OR IGNORE INTO blocks VALUES (?, ?, ?)")
            if self.count + added > MAX_ITEMS:
                raise MobiusError(f"at most {MAX_ITEMS:,} addresses and prefixes can be blocked")
            if self.count and (expires or self._next_expiry):
                each("UPDATE blocks SET expires = ?3 WHERE start = ?1 AND free = ?2")
            addresses = self.addresses
            if added:
                self._apply(addresses := _with(addresses, spans))
        self.addresses, self.count = addresses, self.count + added
        return added

    def delete(self, spans: Sequence[Span], *, must_exist: bool) -> int:
        """Returns how many prefixes were there."""
        deletion = "DELETE FROM blocks WHERE start = ? AND free = ?"
        with self._transaction() as database:
            for key in _keys(spans) if must_exist else ():
                self._require(database, key)
            deleted = database.executemany(
                deletion, _keys(sorted(spans, key=itemgetter(0)))
            ).rowcount
            addresses = self.addresses
            if deleted:
                self._apply(addresses := self._without(database, spans))
        self.addresses, self.count = addresses, self.count - deleted
        return deleted

    def clear(self) -> None:
        if self.count:
            with self._transaction() as database:
                database.execute("DELETE FROM blocks")
                self._apply(nothing := AddressList.of())
            self.addresses, self.count = nothing, 0

    @property
    def has_expired(self) -> bool:
        expiry = self._next_expiry
        return expiry is not None and expiry <= time.time()

    def expire(self) -> None:
        with self._transaction() as database:
            query = "SELECT start, free FROM blocks WHERE expires <= ?"
            spans = [_span(*key) for key in database.execute(query, [time.time()])]
        self.delete(spans, must_exist=False)

    def listing(self) -> list[tuple[str, float | None]]:
        """Each prefix, and the seconds that it has left."""
        if not self.count:
            return []
        now = time.time()
        with self._transaction() as database:
            return [
                (spell_span(*_span(start, free)), expires and round(max(0, expires - now), 1))
                for start, free, expires in database.execute("SELECT * FROM blocks ORDER BY 1, 2")
            ]

    def _require(self, database: sqlite3.Connection, key: _Key) -> None:
        covering = self._covering(database, *key)
        if (span := _span(*key)) not in covering:
            inside = f"; it lies in {spell_span(*covering[0])}" if covering else ""
            raise MobiusError(f"{spell_span(*span)} is not on the list{inside}")

    def _covering(self, database: sqlite3.Connection, start: bytes, free: int) -> list[Span]:
        low = int.from_bytes(start)
        widths = range(free, 33 if low < IPV6 else 129)
        query = "SELECT start, free FROM blocks WHERE start = ? AND free = ?"
        found = (database.execute(query, _key(low >> n << n, n)).fetchone() for n in widths)
        return [_span(*key) for key in found if key]

    def _all(self, database: sqlite3.Connection) -> AddressList:
        return AddressList.of(
            _span(*key) for key in database.execute("SELECT start, free FROM blocks")
        )

    def _without(self, database: sqlite3.Connection, spans: Sequence[Span]) -> AddressList:
        """Other prefixes may still cover some of what was deleted."""
        addresses = self.addresses
        keys = list(_keys(spans[: _FEW + 1]))
        if len(keys) > _FEW:
            addresses, keys = self._all(database), []
        for key in keys:
            low, high = _span(*key)
            query = "SELECT start, free FROM blocks WHERE start BETWEEN ? AND ?"
            rows = database.execute(query, [key[0], high.to_bytes(17)])
            inside = [(low, high)] if self._covering(database, *key) else [_span(*k) for k in rows]
            addresses = addresses.replaced(low, high, inside)
        return addresses

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            make_folder(self.path.parent)
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, _MODE))
            with closing(sqlite3.connect(self.path)) as database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version not in (0, FORMAT_VERSION):
                    versions = f"{FORMAT_VERSION}, not {version}"
                    raise MobiusError(f"{self.path}: this Mobius reads format version {versions}")
                if not version:
                    self._start(database)
                with database:
                    yield database
                    query = "SELECT min(expires) FROM blocks WHERE expires IS NOT NULL"
                    (next_expiry,) = database.execute(query).fetchone()
            self._next_expiry, self._seen = next_expiry, self._stamp()
        except (OSError, sqlite3.Error) as error:
            raise MobiusError(f"{self.path}: {getattr(error, 'strerror', error)}") from None

    def _start(self, database: sqlite3.Connection) -> None:
        """A file that was moved away undoes nothing, though the times to live are lost with it."""
        database.executescript(_SCHEMA)
        with database:
            rows = _keys(self.addresses.spans())
            self.count = database.executemany(
                "INSERT INTO blocks VALUES (?, ?, NULL)", rows
            ).rowcount
