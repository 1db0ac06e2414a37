"""Learning a table's structure together with its number of clusters, by structural EM (Friedman, 1997).

The structure changes every few passes, so this search runs in NumPy and compiles nothing. It only proposes: every fit
that a user sees is then estimated by the model's own EM.
"""
