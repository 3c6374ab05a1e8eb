"""The rules, one to a file. Values are in the units of `models/chart/measures.csv`."""
