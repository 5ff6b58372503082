"""What people read of a report, a leaderboard or a comparison, laid out once as blocks.

`console/` renders a document for a terminal or as Markdown, and `analysis/page/` as HTML.
"""
