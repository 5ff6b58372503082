"""`judgeline serve`: judging and rewards over HTTP."""
