"""What a comparison makes of rows that belong together: its folds, clusters and predictors."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

from shrinkwood.audit.screening import SetAside, screen
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.syntax import named_columns, quoted
from shrinkwood.design.frames.table import Table
from shrinkwood.design.roles import Roles
from shrinkwood.design.structure.units import Structure
from shrinkwood.design.survey import columns_set_aside
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.resampling.folds import CV


class Screened(NamedTuple):
    """The formula and roles to compare models with, and the `unit` to cluster errors on, if any."""

    formula: str
    roles: Roles
    set_aside: list[SetAside]
    unit: str | None = None


def screen_related_rows(
    formula: str,
    table: Table,
    roles: Roles,
    *,
    cv: CV = None,
    independent: bool = False,
    model_formulas: Sequence[str] = (),
) -> Screened:
    """As `screen`, with a repeated unit as the groups, or else the dates of a series as the time.

    Folds that the user chose, through `groups`, `time`, `cv` or a survey's primary units, are left
    as they are.
    """
    unit, time, related = None, None, []
    aside = columns_set_aside(roles.survey, table.names)
    has_psu = roles.survey is not None and roles.survey.psu is not None
    if has_psu and roles.groups is not None:
        raise ShrinkwoodError("The survey's primary units are the groups. Leave groups out.")
    if not (independent or has_psu) and roles.groups is None:
        structure = Structure([formula, *model_formulas], table, [*roles.columns(), *aside])
        may_fold = roles.time is None and (cv is None or isinstance(cv, Integral))
        if unit := structure.unit():
            reasons = {unit.column: "folded unit" if may_fold else "clustered unit"}
            reasons |= dict.fromkeys(unit.identifiers, "repeated identifier")
            related = [
                SetAside(name, why, table.series(name).nunique()) for name, why in reasons.items()
            ]
            roles = roles.overridden(groups=unit.column) if may_fold else roles
        elif may_fold and (time := structure.series()):
            related, roles = [SetAside(time, "series", 0)], roles.overridden(time=time)
    aside += [*roles.columns(), *(s.column for s in related)]
    kept, set_aside = screen(formula, table, aside)
    if related[1:]:  # of the other identifiers, only those that the dot lost
        lost = set(read_formula(formula, table.names).variables()) - named_columns(formula)
        related[1:] = [other for other in related[1:] if other.column in lost]
    if time and table.kind(time) != "factor" and not read_formula(kept, table.names).terms:
        kept = f"{formula.partition('~')[0]}~ {quoted(time)}"  # its trend is all there is to learn
    return Screened(kept, roles, [*set_aside, *related], unit.column if unit else None)
