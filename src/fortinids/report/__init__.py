"""The report: a verdict, then figures and tables, drawn from the results table alone."""

from fortinids.report.page import Report, build_report

__all__ = ["Report", "build_report"]
