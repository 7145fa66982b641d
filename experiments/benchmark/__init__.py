"""The benchmark: four scenarios, five strategies, and the analysis of their runs."""
