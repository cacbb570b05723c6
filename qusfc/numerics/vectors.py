"""A numba type for a SIMD register of floats, and other intrinsics that select machine instructions.

LLVM vectorises a loop only where it can prove that arrays do not alias, which fails for a gate that updates a state in
place. With this type a kernel states its parallelism explicitly, on any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.typing import Signature
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from qusfc.numerics.intrinsics import Arguments, Definition, intrinsic

# The CPU features are part of numba's cache key, so a cached kernel always has this width.
SIMD_WIDTH = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[-1] else 4
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), SIMD_WIDTH)
_LLVM_PAIR = ir.VectorType(ir.DoubleType(), 2)
_LLVM_LANE_INDEX = ir.IntType(32)

# The annotation of a `VectorType` value in kernels. Such values exist only in compiled code, and have no Python class.
Vector = Any


class VectorType(types.Type):
    """The numba type of `SIMD_WIDTH` float64 lanes."""

    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def _emit_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: types.Array,
    array: ir.Value,
    offset: ir.Value,
    vector_type: ir.VectorType,
) -> ir.Value:
    """Return a `vector_type` pointer to the flat index `offset` of `array`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _emit_broadcast(builder: ir.IRBuilder, value: ir.Value, vector_type: ir.VectorType) -> ir.Value:
    vector = ir.Constant(vector_type, None)
    for lane in range(vector_type.count):
        vector = builder.insert_element(vector, value, _LLVM_LANE_INDEX(lane))
    return vector


@intrinsic
def load_vector(_: object, array: types.Array, offset: types.Integer) -> Definition:
    """Return the `SIMD_WIDTH` floats at the flat index `offset` of a contiguous array, without a bounds check."""

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        pointer = _emit_pointer(context, builder, array, arguments[0], arguments[1], _LLVM_VECTOR)
        return builder.load(pointer, align=8)

    return _VECTOR(array, types.intp), emit_ir


@intrinsic
def store_vector(_: object, array: types.Array, offset: types.Integer, vector: VectorType) -> Definition:
    """Write `vector` at the flat index `offset` of a contiguous array, without a bounds check."""

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> None:
        pointer = _emit_pointer(context, builder, array, arguments[0], arguments[1], _LLVM_VECTOR)
        builder.store(arguments[2], pointer, align=8)

    return types.void(array, types.intp, _VECTOR), emit_ir


@intrinsic
def broadcast_vector(_: object, value: types.Float) -> Definition:
    """Return a vector with `value` in every lane."""

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        return _emit_broadcast(builder, arguments[0], _LLVM_VECTOR)

    return _VECTOR(types.float64), emit_ir


@intrinsic
def displace_pair(
    _: object, array: types.Array, base: types.Integer, scale: types.Float, plus: types.Integer, minus: types.Integer
) -> Definition:
    """Return array[base + i] + scale (array[plus + i] − array[minus + i]) for i = 0 and 1, with flat indices."""

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        array_value, base_offset, scale_value, plus_offset, minus_offset = arguments
        base_pair, plus_pair, minus_pair = (
            builder.load(_emit_pointer(context, builder, array, array_value, offset, _LLVM_PAIR), align=8)
            for offset in (base_offset, plus_offset, minus_offset)
        )
        scale_pair = _emit_broadcast(builder, scale_value, _LLVM_PAIR)
        pair = builder.fadd(base_pair, builder.fmul(scale_pair, builder.fsub(plus_pair, minus_pair)))
        lanes = [builder.extract_element(pair, _LLVM_LANE_INDEX(lane)) for lane in range(2)]
        return context.make_tuple(builder, signature.return_type, lanes)

    return types.UniTuple(types.float64, 2)(array, types.intp, types.float64, types.intp, types.intp), emit_ir


@intrinsic
def select_unmasked(_: object, condition: types.Boolean, new: types.Float, old: types.Float) -> Definition:
    """Return ``new if condition else old``, for a loop that stores the result at the address of `old`.

    LLVM would emit masked loads and stores, which are slow on AMD processors without AVX-512. Adding zero hides from
    the optimiser that `old` is unchanged.
    """

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        condition_value, new_value, old_value = arguments
        if SIMD_WIDTH != 8:
            old_value = builder.fadd(old_value, old_value.type(0.0))
        return builder.select(condition_value, new_value, old_value)

    return types.float64(types.boolean, types.float64, types.float64), emit_ir


@intrinsic
def popcount(_: object, word: types.Integer) -> Definition:
    """Return the number of set bits in a signed or unsigned 64-bit `word`."""

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        return builder.ctpop(arguments[0])

    return types.intp(types.intp), emit_ir


def _overload_operator(python_operator: Callable[..., object], emit_instruction: Callable[..., ir.Value]) -> None:
    """Implement a binary operator on two vectors with one LLVM instruction."""

    def emit_ir(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Arguments) -> ir.Value:
        # Every lane runs the same instructions, so a fused multiply-add cannot make a row depend on its batch.
        return emit_instruction(builder, *arguments, flags=["contract"])

    @infer_global(python_operator)
    class OperatorTemplate(ConcreteTemplate):
        cases = (_VECTOR(_VECTOR, _VECTOR),)

    lower_builtin(python_operator, VectorType, VectorType)(emit_ir)


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.iadd, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.isub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
