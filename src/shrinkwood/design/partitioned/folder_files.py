"""Which files of a folder or a pattern hold its table."""

import glob
import re
from pathlib import Path

from shrinkwood.errors import ShrinkwoodError

PARQUET = (".parquet", ".parq", ".pq")
_TABLES = (*PARQUET, ".csv", ".tsv")
_PACKED = (".gz", ".gzip", ".bz2", ".xz", ".zip")
_WILDCARD = re.compile(r"[*?\[]")


class Folder(list[str]):
    """The paths of the files to read, in order. `names` and `passed_over` start from `root`."""

    def __init__(self, root: Path, names: list[Path], passed_over: list[Path]) -> None:
        super().__init__(str(root / name) for name in names)
        self.root, self.names, self.passed_over = root, names, passed_over


def files_of(data: str) -> Folder | None:
    """None for a single table. The part of `data` that exists is a name, never a pattern."""
    path = Path(data)
    is_pattern = bool(_WILDCARD.search(data)) and not path.exists()
    if not (is_pattern or path.is_dir()):
        return None
    root = next((parent for parent in [path, *path.parents] if parent.is_dir()), Path(path.anchor))
    pattern = _in_any_case(path.relative_to(root)) if is_pattern else "**"
    matches = map(Path, glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True))
    present = sorted((name for name in matches if (root / name).is_file()), key=Path.as_posix)
    visible = [name for name in present if not is_hidden(name)]
    tables = {name for name in visible if _unpacked(name).suffix.lower() in _TABLES}
    if is_pattern and not tables:  # such as *.xlsx
        tables = {*visible}
    # A link to one of the files, or its compressed copy, has the same rows.
    by_target: dict[Path, Path] = {}
    for name in sorted(tables, key=lambda name: ((root / name).is_symlink(), name)):
        if _unpacked(name) == name or _unpacked(name) not in tables:
            by_target.setdefault((root / name).resolve(), name)
    if not (chosen := {*by_target.values()}):
        raise ShrinkwoodError("{data}: no Parquet or CSV file is there.", data=data)
    names = [name for name in present if name in chosen]
    return Folder(root.resolve(), names, [name for name in present if name not in chosen])


def is_hidden(name: Path) -> bool:
    """Arrow's rule, which covers checkpoints and Spark's logs, and the lock files of Office."""
    return any(part.startswith((".", "_", "~$")) for part in name.parts)


def _unpacked(name: Path) -> Path:
    return name.with_suffix("") if name.suffix.lower() in _PACKED else name


def _in_any_case(pattern: Path) -> str:
    """*.csv as *.[cC][sS][vV]."""
    ending = re.search(r"(\.\w+)*$", str(pattern), re.ASCII)
    assert ending is not None
    either = (f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in ending[0])
    return str(pattern)[: ending.start()] + "".join(either)
