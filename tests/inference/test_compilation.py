import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayesacq.inference.compilation import INTERPRETED, Compiled, _compile


@pytest.mark.parametrize("size", [2, 5000])
def test_an_array_changed_in_place_makes_another_function(size):
    x, array, functions = pt.vector(), np.zeros(size), []
    for at in (0, 1):
        array[:] = np.arange(size) == at
        functions.append(Compiled([x], [x @ array], INTERPRETED))
    assert [f(np.arange(size) + 1.0)[0] for f in functions] == [1, 2]


def test_a_graph_is_compiled_once_for_each_global_mode():
    x, misses = pt.vector(), _compile.cache_info().misses
    for mode in (INTERPRETED, "FAST_COMPILE", INTERPRETED):
        with pytensor.config.change_flags(mode=mode):
            Compiled([x], [x + 17.25])
    assert _compile.cache_info().misses == misses + 2
