"""How far the columns repeat each other, from their QR factor alone. Columns are centred."""

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.linear.basis import Basis, aliased_sets, solve
from shrinkwood.numerics.qr import QRFactor

# A column belongs to a near dependency that alone adds this much to its variance inflation.
_COLLINEAR_FROM = 2.0


def _standardised(qr: QRFactor, basis: Basis) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The independent centred columns, with roots of their correlation and of its inverse."""
    centred = solve(qr, True, basis.kept[1:]).basis
    columns = np.flatnonzero(centred.kept[1:])
    lengths = qr.centred_lengths()[columns + 1]
    root = qr.upper[1:, columns + 1] / lengths
    return columns, root, centred.whitener[columns + 1, 1:] * lengths[:, None]


def inflation_table(qr: QRFactor, basis: Basis, design: Design) -> pd.DataFrame:
    """Fox and Monette's (1992) generalised variance inflation factors."""
    columns, root, inverse_root = _standardised(qr, basis)
    term_of, n_terms = design.term_of, len(design.term_names)
    df = np.bincount(term_of[columns], minlength=n_terms)
    vif = np.full(n_terms, np.inf)
    for term in np.flatnonzero(df):
        in_term = term_of[columns] == term
        lengths = [np.linalg.svdvals(part) for part in (root[:, in_term], inverse_root[in_term])]
        vif[term] = np.exp(2 * np.log(lengths).sum())
    for aliased_set in aliased_sets(qr, basis):
        if len(terms := np.unique(term_of[aliased_set[1:]])) > 1:
            vif[terms] = np.inf
    table = {"vif": vif, "df": df, "se_factor": vif ** (0.5 / np.maximum(df, 1))}
    return pd.DataFrame(table, pd.Index(design.term_names, name="term"))


def condition_table(qr: QRFactor, basis: Basis, design: Design) -> pd.DataFrame:
    """Belsley, Kuh and Welsch's (1980) condition indices, worst first."""
    columns, root, _ = _standardised(qr, basis)
    dependencies = [
        (np.inf, np.flatnonzero(aliased_set[1:]), np.ones(aliased_set[1:].sum()))
        for aliased_set in aliased_sets(qr, basis)
    ]
    _, lengths, axes = np.linalg.svd(root, full_matrices=False)
    inflation = (axes / lengths[:, None]) ** 2
    shares = inflation / inflation.sum(axis=0)
    for k in reversed(range(len(lengths))):
        involved = inflation[k] >= _COLLINEAR_FROM
        involved &= involved.sum() > 1
        dependencies.append((lengths[0] / lengths[k], columns[involved], shares[k, involved]))
    term_of = design.term_of
    rows = [
        (
            index,
            tuple(design.names[column] for column in involved),
            tuple(design.term_names[term] for term in np.unique(term_of[involved])),
            tuple(share.tolist()),
        )
        for index, involved, share in dependencies
    ]
    return pd.DataFrame(rows, columns=["condition_index", "columns", "terms", "variance_shares"])
