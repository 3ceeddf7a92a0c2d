import numpy as np
import pytest

from gepkit.functions import protected_div, protected_log, protected_sqrt


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (protected_div, (3.0, 0.0), 1),
        (protected_div, (3.0, 1e-9), 3e9),
        (protected_sqrt, (-4.0,), 2),
        (protected_log, (0.0,), 0),
        (protected_log, (-np.e,), 1),
    ],
)
def test_protected_functions_accept_scalars_and_arrays(function, arguments, expected):
    arrays = [np.full(2, argument) for argument in arguments]
    assert function(*arguments) == pytest.approx(expected)
    assert function(*arrays) == pytest.approx([expected] * 2)
    assert [array[0] for array in arrays] == list(arguments)
