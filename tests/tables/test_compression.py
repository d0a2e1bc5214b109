"""A gzipped or zipped CSV reads like the plain file, within the size limit."""

import gzip
import io
import tracemalloc
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.core.errors import ConfigError
from framework.tables import reader
from framework.tables.reader import read_table

CONTENT = "\ufeffTitle\r\nx;y\r\n0,5;a\r\n\r\n2;b\r\n".encode()


def create_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_content(name, content):
    Path(name).write_bytes(content)
    return read_table(name, "path", ["x"])


ARCHIVES = {
    "a.csv.gz": gzip.compress(CONTENT, mtime=0),
    "A.CSV.GZ": gzip.compress(CONTENT[:9]) + gzip.compress(CONTENT[9:]),
    "a.zip": create_zip({"a.txt": CONTENT}),
    "mac.zip": create_zip({"d/": "", "d/a.csv": CONTENT, "__MACOSX/d/._a.csv": "\0", "README.md": "Data."}),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_archive_gives_the_values_and_lines_of_its_csv(name):
    table = read_content(name, ARCHIVES[name])
    assert (table.numbers("x").tolist(), table.lines.tolist()) == ([0.5, 2], [3, 5])


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zip", "a.zip"])
def test_archive_written_by_pandas_is_read(name):
    pd.DataFrame({"x": [0.25, 3]}).to_csv(name)
    assert read_table(name, "path").numbers("x").tolist() == [0.25, 3]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", CONTENT, "not a readable .gz file"),
        ("a.csv.gz", ARCHIVES["a.csv.gz"][:-9], "not a readable .gz file"),
        ("a.csv.gz", gzip.compress(b"x\n1\n\xe9"), "line 3: not UTF-8"),
        ("a.tar.gz", ARCHIVES["a.csv.gz"], "contains a .tar file"),
        ("a.csv.xz", CONTENT, "is a .xz file"),
        ("a.zip", CONTENT, "not a readable .zip file"),
        ("a.zip", create_zip({}), "contains 0 files"),
        ("a.zip", create_zip({"a.csv": CONTENT, "b.csv": CONTENT}), r"2 files \(a.csv, b.csv\)"),
        ("a.zip", create_zip({"a.xlsx": "PK"}), "contains a .xlsx file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archive_is_rejected_with_its_cause(name, content, message):
    with pytest.raises(ConfigError, match=f"^path: {name}.*{message}"):
        read_content(name, content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
def test_decompression_stops_at_the_size_limit(monkeypatch, name):
    content = b"x\n" + b"1\n" * 10**7
    archive = gzip.compress(content) if name.endswith("gz") else create_zip({"a.csv": content})
    read_content(name, ARCHIVES[name])  # so that imports do not count toward the peak
    monkeypatch.setattr(reader, "MAX_BYTES", 10**5)
    tracemalloc.start()
    try:
        with pytest.raises(ConfigError, match="decompresses to more than the limit of 100,000 bytes"):
            read_content(name, archive)
        assert tracemalloc.get_traced_memory()[1] < len(content) / 10
    finally:
        tracemalloc.stop()


@settings(derandomize=True, max_examples=200)
@given(st.sampled_from(["a.csv.gz", "a.zip"]), st.integers(0, 10**4), st.integers(1, 255))
def test_corrupt_byte_never_changes_a_value(name, index, mask):
    content = bytearray(ARCHIVES[name])
    content[index % len(content)] ^= mask
    try:
        table = read_content(name, content)
    except ConfigError as error:
        assert name in str(error)
    else:
        assert table.numbers("x").tolist() == [0.5, 2]
