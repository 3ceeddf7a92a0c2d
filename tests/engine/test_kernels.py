import ctypes
import itertools
import operator
import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import gepkit as gep
from gepkit.engine import losses
from gepkit.engine.kernels import get_kernel_addresses
from gepkit.functions import BUILTINS

SPECIAL_VALUES = [0.0, -0.0, 1, -1, 0.5, 2, -2, 3, -3, np.pi, np.pi / 2, np.inf, -np.inf, np.nan]


def run_kernel(function, left, right):
    address = get_kernel_addresses([function], left.dtype)[BUILTINS.index(function)]
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_ssize_t)(int(address))
    result = np.empty_like(left)
    kernel(result.ctypes.data, left.ctypes.data, right.ctypes.data, None, len(left))
    return result


def generate_argument_pairs(dtype):
    """Yield ordinary blocks, which take the fast paths, and then every class of float."""
    rng = np.random.default_rng(0)
    for low, high in [(-1, 1), (0.001, 80), (-750, 750), (-5e4, 5e4), (-1e12, 1e12)]:
        yield rng.uniform(low, high, (2, 5000)).astype(dtype)
    any_bits = rng.integers(0, 256, (2, 400_000), np.uint8).view(dtype)
    yield np.where(np.isnan(any_bits), dtype(np.nan), any_bits)
    yield np.array(list(itertools.product(SPECIAL_VALUES, SPECIAL_VALUES)), dtype).T.copy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", BUILTINS, ids=repr)
@np.errstate(all="ignore")
def test_kernel_is_within_five_ulp_of_numpy(function, dtype):
    for pair in generate_argument_pairs(dtype):
        expected = function.apply(*pair[: function.arity].astype(np.float64)).astype(dtype)
        info = np.finfo(dtype)
        np.testing.assert_allclose(
            run_kernel(function, *pair), expected, rtol=5 * info.eps, atol=info.smallest_subnormal
        )


@pytest.mark.parametrize("has_cells", [False, True])
def test_fused_losses_are_bitwise_identical(pset, monkeypatch, has_cells):
    def make_individual():
        genes = [gep.Gene(pset, 25) for _ in range(3)]
        if has_cells:  # A cell can use one gene's output several times.
            return gep.HomeoticChromosome.from_genes(genes, [gep.Gene(cell_set, 6)])
        return gep.Chromosome.from_genes(genes, operator.sub)

    cell_set = pset.make_cell_set(3)
    cell_set.add_function(operator.sub, 2)
    population = [make_individual() for _ in range(400)]
    X = np.random.default_rng(0).uniform(1, 2, (700, 2)).astype(np.float32)
    expected = gep.RegressionFitness(pset, X, X[:, 0]).batch(population)
    monkeypatch.setattr(losses, "_MIN_FUSION_ROWS", 0)
    assert np.array_equal(gep.RegressionFitness(pset, X, X[:, 0]).batch(population), expected)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 CPU")
def test_kernels_are_accurate_and_call_no_fma_emulation_on_a_cpu_without_fma(tmp_path):
    program = """if True:
        import numpy as np, test_kernels
        from gepkit.engine.kernels import compile_kernel
        from gepkit.functions import BY_NAME
        for function in BY_NAME["exp"], BY_NAME["cos"]:
            for dtype in np.float32, np.float64:
                test_kernels.test_kernel_is_within_five_ulp_of_numpy(function, dtype)
                assert "llvm.fma." not in compile_kernel(function, np.dtype(dtype)).inspect_llvm()
    """
    environment = os.environ | {
        "NUMBA_CPU_NAME": "nehalem",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
