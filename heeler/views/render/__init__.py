"""A review or a report as Markdown or HTML, and an audit trail as CSV."""
