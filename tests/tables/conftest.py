import pytest

import shrinkwood as sw
from shrinkwood.tables.read import bulk, files as read


@pytest.fixture(params=["row by row", "in bulk"])
def read_text(request, tmp_path, monkeypatch):
    """Read a text by each of the two readers, which must agree."""
    if request.param == "in bulk":
        monkeypatch.setattr(bulk, "SMALLEST_FILE", 0)
        monkeypatch.setattr(bulk, "BLOCK_BYTES", 400)
        monkeypatch.setattr(bulk, "_BYTES_PER_COLUMN", 0)
        monkeypatch.setattr(read, "HEAD_ROWS", 30)

    def read_text(text, saved_as="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(saved_as))
        return sw.read_table(path, **options)

    return read_text
