"""How a p-value is written, in every table, figure and sentence."""

import math

from shrinkwood.language import fixed, localised, number


def p_value_text(p: float, *, exact: bool = False, named: bool = False) -> str:
    """As medical journals print it: two decimals, more below 0.01 or where rounding would hide
    its side of 0.05, and never 0 or 1. NaN is empty.

    `exact` gives three significant digits down to 2e-16, as R does. `named` gives "p = 0.03".
    """
    if math.isnan(p):
        return "p = ?" if named else ""
    if exact:
        relation, digits = ("<", "2e-16") if p < 2e-16 else ("", number(p, 3))
    elif p < 0.001:
        relation, digits = "<", localised("0.001")
    elif p > 0.99:
        relation, digits = ">", localised("0.99")
    else:
        decimals = 3 if p < 0.01 or 0.045 <= p < 0.055 else 2
        decimals += 0.0495 <= p < 0.05
        relation, digits = "", fixed(p, decimals)
    return f"p {relation or '='} {digits}" if named else relation + digits
