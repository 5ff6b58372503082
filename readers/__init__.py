"""Files, data frames and traces, read as cases.

`rows.py` turns a file of any format into rows, `fields.py` finds the parts of a case in a row, and
`cases.py` builds the case. `reader.py` puts those together as a run's options say.
"""
