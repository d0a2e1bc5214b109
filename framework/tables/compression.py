"""Reads the bytes of a CSV file that is plain, gzipped, or the only table in a zip archive."""

import gzip
import lzma
import zipfile
import zlib
from pathlib import Path, PurePath

from framework.core.errors import ConfigError

_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_UNSUPPORTED_INNER_SUFFIXES = (*_UNSUPPORTED_SUFFIXES, ".gz", ".zip", ".parquet", ".pq")
# `zipfile` raises RuntimeError for a password, and its subclass NotImplementedError for an unknown method.
_DECOMPRESSION_ERRORS = (
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
)


def read_csv_bytes(file: Path, path: str, key: str, max_bytes: int) -> bytes:
    """Decompress at most `max_bytes`, whatever size the archive declares. Errors name `path` and `key`."""

    def check_suffix(name: str, unsupported: tuple[str, ...], verb: str) -> None:
        if (suffix := PurePath(name).suffix.lower()) in unsupported:
            advice = "Save it as plain CSV (UTF-8), as one CSV in a .gz or .zip file, or as Parquet."
            raise ConfigError(key, f"{path} {verb} a {suffix} file. {advice}")

    check_suffix(file.name, _UNSUPPORTED_SUFFIXES, "is")
    try:
        match file.suffix.lower():
            case ".gz":
                check_suffix(file.stem, _UNSUPPORTED_INNER_SUFFIXES, "contains")
                with gzip.open(file) as stream:
                    content = stream.read(max_bytes + 1)
            case ".zip":
                with zipfile.ZipFile(file) as archive:
                    member_name = _select_member(archive, path, key)
                    check_suffix(member_name, _UNSUPPORTED_INNER_SUFFIXES, "contains")
                    with archive.open(member_name) as member:
                        content = member.read(max_bytes + 1)
            case _:
                return file.read_bytes()
    except _DECOMPRESSION_ERRORS as error:
        raise ConfigError(key, f"{path} is not a readable {file.suffix} file: {error}.") from None
    if len(content) > max_bytes:
        raise ConfigError(key, f"{path} decompresses to more than the limit of {max_bytes:,} bytes.")
    return content


def _select_member(archive: zipfile.ZipFile, path: str, key: str) -> str:
    """Return the only .csv or .tsv member, or else the only member. Hidden files, as macOS adds, are ignored."""
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    candidates = [name for name in names if name.lower().endswith((".csv", ".tsv"))] or names
    if len(candidates) != 1:
        listing = f" ({', '.join(candidates[:5])}{', ...' * (len(candidates) > 5)})" if candidates else ""
        raise ConfigError(key, f"{path} contains {len(candidates)} files{listing}, and must contain one CSV.")
    return candidates[0]
