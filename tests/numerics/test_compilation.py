import gc

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from qusfc.numerics import compilation
from qusfc.numerics.compilation import KernelCompiler, compile_helper
from qusfc.numerics.jit import jit_inlined

compile_kernel = numba.njit(pipeline_class=KernelCompiler)


@jit_inlined
def scale_value(value, factor=2.0, offset=0.0):
    return value * factor + offset


@pytest.mark.parametrize(
    "subclass", [compilation._HelperLibrary, compilation._KernelLibrary, KernelCompiler, compilation.KernelCache]
)
def test_every_method_overrides_a_numba_method(subclass):
    method_names = [name for name, value in vars(subclass).items() if callable(value) and not name.startswith("__")]
    assert method_names
    assert [name for name in method_names if not hasattr(subclass.__base__, name)] == []


def test_helper_with_defaults_and_keywords_is_compiled_once_and_inlined():
    @compile_kernel
    def call_helper(value):
        return scale_value(value), scale_value(value, 3.0), scale_value(value, offset=1.0)

    initial_count = compile_helper.cache_info().currsize
    assert call_helper(5.0) == (10, 15, 11)
    assert compile_helper.cache_info().currsize == initial_count + 1
    llvm_lines = call_helper.inspect_llvm(call_helper.signatures[0]).splitlines()
    assert not [line for line in llvm_lines if "call " in line and "scale_value" in line]


def test_error_in_called_kernel_reaches_python():
    @compile_kernel
    def get_first(values):
        if not values.size:
            raise ValueError("values is empty")
        return values[0]

    @compile_kernel
    def double_first(values):
        return 2 * get_first(values)

    assert double_first(np.ones(1)) == 2
    with pytest.raises(ValueError, match="values is empty"):
        double_first(np.ones(0))


def test_failed_compilation_enables_garbage_collection_again():
    with pytest.raises(TypingError):
        compile_kernel(lambda value: value.missing_attribute)(1)
    assert gc.isenabled()
