"""Optional checks on files that the repository does not hold, partly for their licences.

They read a folder named `shared` beside the checkout, and skip when it is absent:

- `reference/`: `cases.json`, the tables in `data/`, and in `expected/` the answers of R and
  NIST's certified values;
- `messy/`: one small table, saved in many ways.

tests/reference covers the same kinds of case, and always runs.
"""

from tests.support import ROOT

SHARED = ROOT.parent / "shared"
