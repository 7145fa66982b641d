"""The benchmark, training and evaluation, statistics, figures, studies and the `govgym` command."""
