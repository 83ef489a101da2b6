"""Table 5, its reports, and the figures in the docs."""
