"""Files to typed pandas frames, and result tables to files."""

from shrinkwood.tables.read.files import read_table
from shrinkwood.tables.read.reading import describe_notes, describe_reading
from shrinkwood.tables.write.files import write_table

__all__ = ["describe_notes", "describe_reading", "read_table", "write_table"]
