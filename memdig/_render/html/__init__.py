"""One self-contained HTML page for a report or a diff: totals, chart, findings and table."""
