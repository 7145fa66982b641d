import numba
import numpy as np

from govgym.envs.prefetch import prefetch


def test_a_prefetch_reaches_the_processor_and_is_harmless_at_any_index():
    @numba.njit
    def total(array, index):
        prefetch(array, index)
        return array.sum()

    assert [total(np.ones(3), index) for index in (0, -(2**40), 2**40)] == [3, 3, 3]
    assert "@llvm.prefetch" in total.inspect_llvm(total.signatures[0])
