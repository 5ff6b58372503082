"""`judgeline explain`: names the ways in which outputs fail, and measures how often each does."""
