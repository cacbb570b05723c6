"""Allocators for kernels. Their arrays start on a cache line, so that no SIMD vector straddles two lines."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from qusfc.numerics.intrinsics import Arguments, Definition, intrinsic

# The row count of a tile: small enough that a kernel's working set stays in the L1 cache.
TILE_SIZE = 256
_CACHE_LINE_BYTES = 64


@intrinsic
def allocate_on_stack(_: object, scalar_class: types.NumberClass) -> Definition:
    """Return an uninitialised stack array of `TILE_SIZE` elements. It must not outlive the calling kernel.

    It needs no heap allocation, and the compiler knows that no other array aliases it.
    """

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        data = cgutils.alloca_once(builder, context.get_data_type(scalar_class.dtype), TILE_SIZE)
        data.align = _CACHE_LINE_BYTES
        return _build_array(context, builder, signature.return_type, data, [cgutils.intp_t(TILE_SIZE)], None)

    return types.Array(scalar_class.dtype, 1, "C")(scalar_class), emit_ir


@intrinsic
def allocate_aligned(_: object, shape: types.BaseTuple, scalar_class: types.Type | None = None) -> Definition:
    """Return an uninitialised heap array of the tuple `shape`, and of `scalar_class` or else float64.

    `np.empty` aligns to only half a cache line, and compiles a function for each combination of argument types.
    """
    dtype = scalar_class.dtype if isinstance(scalar_class, types.NumberClass) else types.float64

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        dimensions = cgutils.unpack_tuple(builder, arguments[0])
        item_type = context.get_data_type(dtype)
        byte_count = reduce(builder.mul, dimensions, cgutils.intp_t(context.get_abi_sizeof(item_type)))
        meminfo = context.nrt.meminfo_alloc_aligned(builder, byte_count, _CACHE_LINE_BYTES)
        cgutils.guard_memory_error(context, builder, meminfo, "allocate_aligned: shape exceeds the available memory")
        data = builder.bitcast(context.nrt.meminfo_data(builder, meminfo), item_type.as_pointer())
        return _build_array(context, builder, signature.return_type, data, dimensions, meminfo)

    array_type = types.Array(dtype, len(shape), "C")
    return array_type(types.UniTuple(types.intp, len(shape)), scalar_class or types.none), emit_ir


def _build_array(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    data: ir.Value,
    shape: Sequence[ir.Value],
    meminfo: ir.Value | None,
) -> ir.Value:
    """Return the structure of a C-contiguous array over `data`. `meminfo` owns heap memory, and is None otherwise."""
    array = context.make_array(array_type)(context, builder)
    item_size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    strides = list(accumulate(shape[:0:-1], builder.mul, initial=item_size))[::-1]
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=meminfo)
    return array._getvalue()
