"""The report: an HTML page, a JSON result and a few lines for the terminal."""

from shrinkwood.reporting.assembly import Report, report

__all__ = ["Report", "report"]
