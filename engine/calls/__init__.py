"""The steps on the way of a call. stack.py shows them in order."""
