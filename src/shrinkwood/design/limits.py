"""Limits on formulas and on what they expand to, all well above real use."""

MAX_FORMULA_LENGTH = 100_000
MAX_NESTING = 50
MAX_OPERATIONS = 200
MAX_DEGREE = 30
MAX_EXPANDED_COLUMNS = 50_000
MAX_DENSE_CELLS = 1_000_000_000
