import pytest

import shrinkwood as sw
from shrinkwood.tables.read import bulk, files as read


@pytest.fixture(params=["row by row", "by Arrow", "by kernels"])
def read_text(request, tmp_path, monkeypatch):
    """Read a text by each of the readers, which must agree."""
    if request.param != "row by row":
        monkeypatch.setattr(bulk, "SMALLEST_SCANNED", 0 if request.param == "by kernels" else 1e9)
        monkeypatch.setattr(bulk, "SMALLEST_FILE", 0)
        monkeypatch.setattr(bulk, "BLOCK_BYTES", 400)
        monkeypatch.setattr(bulk, "_BYTES_PER_COLUMN", 0)
        monkeypatch.setattr(read, "HEAD_ROWS", 30)

    def read_text(text, saved_as="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(saved_as))
        return sw.read_table(path, **options)

    return read_text
