"""The Speaker's cycle as Numba kernels over lanes, and the arrays that they work on."""
