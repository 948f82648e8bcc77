"""The interaction that a report names, from the additive model's fits to the folds."""

from typing import Any

from shrinkwood.evaluation.compare.state import ComparisonState

_STRONG = 0.25  # of the largest spread of a single term


def strong_interaction(state: ComparisonState) -> list[str]:
    """The two columns of the largest pair that every fold finds strong, if there is one."""
    fits: list[Any] = state.cv_results.fitted.get("gam", [])
    if not state.beats_baseline or not all(hasattr(fit, "pairs_") for fit in fits):
        return []
    by_fit = []
    for fit in fits:
        spreads = fit.terms_["spread"]
        least = _STRONG * spreads.drop(list(fit.pairs_)).max()
        by_fit.append(
            {of: spreads[name] for name, of in fit.pairs_.items() if spreads[name] > least}
        )
    shared = [of for of in by_fit[0] if all(of in others for others in by_fit)] if fits else []
    shared = [of for of in shared if state.unit not in of]
    return list(max(shared, key=by_fit[0].__getitem__)) if shared else []
