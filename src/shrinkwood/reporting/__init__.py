"""The report: an HTML page, a JSON result and a few lines for the terminal."""

from shrinkwood.reporting.assembly import report
from shrinkwood.reporting.result import Report

__all__ = ["Report", "report"]
