"""The outputs of finished units, stored in the result directory so that no unit is computed twice."""

import os
import sqlite3
from pathlib import Path

import numpy as np
import safetensors.numpy

from framework.core.errors import RegretlabError
from framework.core.work_unit import KEY_BYTES, Arrays


def encode_arrays(arrays: Arrays) -> bytes:
    """Encode as safetensors, which holds only numbers, so that opening an untrusted result runs no code."""
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def decode_arrays(output: bytes) -> Arrays:
    return safetensors.numpy.load(output)


class UnitStore:
    """One SQLite file, to which each unit is written atomically. While open, it locks out other launches.

    The key of a unit that runs users' code is followed by the key of its verification group.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(path, timeout=0.2, isolation_level=None)
        try:
            # With an exclusive lock the write-ahead log needs no shared memory, so it works on network disks.
            self.database.executescript(
                "PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL;"
                "BEGIN IMMEDIATE;"
                "CREATE TABLE IF NOT EXISTS units (key BLOB PRIMARY KEY, output BLOB NOT NULL);"
                "CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, digest TEXT) WITHOUT ROWID;"
                "CREATE TABLE IF NOT EXISTS unrepeatable (group_key BLOB PRIMARY KEY) WITHOUT ROWID;"
                "COMMIT; PRAGMA synchronous=NORMAL;"
            )
        except sqlite3.DatabaseError as error:
            self.database.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise RegretlabError(f"Another launch is writing to {path.parents[1]}.") from None
            if error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise RegretlabError(
                    f"{path} is damaged ({error}). Delete it to recompute its work units."
                ) from None
            raise

    def __contains__(self, key: bytes) -> bool:
        return self.database.execute("SELECT 1 FROM units WHERE key = ?", (key,)).fetchone() is not None

    def put_output(self, key: bytes, output: bytes) -> None:
        self.database.execute("INSERT OR IGNORE INTO units VALUES (?, ?)", (key, output))

    def get_output(self, key: bytes) -> Arrays:
        [output] = self.database.execute("SELECT output FROM units WHERE key = ?", (key,)).fetchone()
        return decode_arrays(output)

    def get_file_digests(self) -> dict[str, str]:
        """Return the digest of each file that the units with users' code depend on, by path."""
        rows = self.database.execute("SELECT path, digest FROM files")
        return {os.fsdecode(path): digest for path, digest in rows}

    def add_file_digests(self, digests: dict[str, str]) -> None:
        rows = [(os.fsencode(path), digest) for path, digest in digests.items()]
        with self.database:
            self.database.execute("BEGIN")
            self.database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?)", rows)

    def mark_unrepeatable(self, group_key: bytes) -> None:
        self.database.execute("INSERT OR IGNORE INTO unrepeatable VALUES (?)", (group_key,))

    def delete_unrepeatable_units(self) -> None:
        self.database.executescript(
            f"DELETE FROM units WHERE substr(key, {KEY_BYTES + 1}) IN unrepeatable; DELETE FROM unrepeatable;"
        )

    def delete_user_units(self) -> None:
        self.database.executescript(f"DELETE FROM units WHERE length(key) > {KEY_BYTES}; DELETE FROM files;")

    def close(self) -> None:
        self.database.close()
