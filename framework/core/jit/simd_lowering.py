"""Lowers the functions of `numerics/simd.py` to LLVM vector instructions."""

import operator
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

from framework.core.jit.intrinsics import (
    INT64,
    Arguments,
    define_instruction,
    define_intrinsic,
    get_data_pointer,
    has_cpu_feature,
)
from framework.core.numerics import simd
from framework.core.numerics.simd import FLOAT64_LANES, MAX_FLOAT32_LANES


class VectorType(types.Type):
    def __init__(self, dtype: types.Float, element_type: ir.Type, lane_count: int) -> None:
        super().__init__(f"Vector({lane_count} x {dtype})")
        self.llvm_type = ir.VectorType(element_type, lane_count)
        self.alignment = dtype.bitwidth // 8


register_model(VectorType)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm_type))

# A dense layer keeps six float32 accumulators, which must all fit in registers.
_FLOAT32_LANES = MAX_FLOAT32_LANES if has_cpu_feature("avx512f") else MAX_FLOAT32_LANES // 2
_FLOAT32_VECTOR = VectorType(types.float32, ir.FloatType(), _FLOAT32_LANES)
_FLOAT64_VECTOR = VectorType(types.float64, ir.DoubleType(), FLOAT64_LANES)
_VECTOR_TYPES = {types.float32: _FLOAT32_VECTOR, types.float64: _FLOAT64_VECTOR}


def _is_contiguous(array: types.Type) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _get_vector_type(array: types.Type) -> VectorType | None:
    return _VECTOR_TYPES.get(array.dtype) if _is_contiguous(array) else None


def _get_vector_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    """Return a pointer to the vector at flat index `args[1]` of the array `args[0]`."""
    address = builder.gep(get_data_pointer(context, builder, signature, args), [args[1]])
    return builder.bitcast(address, _VECTOR_TYPES[signature.args[0].dtype].llvm_type.as_pointer())


def _type_load(array: types.Type, start: types.Type) -> Signature | None:
    vector_type = _get_vector_type(array)
    return vector_type(array, types.int64) if vector_type else None


@define_intrinsic(simd.load_vector, _type_load, types.Array, types.int64)
def _lower_load(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    pointer = _get_vector_pointer(context, builder, signature, args)
    return builder.load(pointer, align=signature.return_type.alignment)


def _type_store(array: types.Type, start: types.Type, vector: types.Type) -> Signature | None:
    vector_type = _get_vector_type(array)
    return types.none(array, types.int64, vector_type) if vector_type else None


@define_intrinsic(simd.store_vector, _type_store, types.Array, types.int64, VectorType)
def _lower_store(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    pointer = _get_vector_pointer(context, builder, signature, args)
    builder.store(args[2], pointer, align=signature.args[2].alignment)
    return context.get_dummy_value()


def _type_copy(target: types.Type, source: types.Type) -> Signature | None:
    is_compatible = _is_contiguous(target) and _is_contiguous(source) and target.dtype == source.dtype
    return types.none(target, source) if is_compatible else None


@define_intrinsic(simd.copy_into, _type_copy, types.Array, types.Array)
def _lower_copy(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    target, source = (
        context.make_array(array_type)(context, builder, array)
        for array_type, array in zip(signature.args, args, strict=True)
    )
    cgutils.raw_memcpy(builder, target.data, source.data, target.nitems, target.itemsize)
    return context.get_dummy_value()


def _emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes)))


def _emit_broadcast(builder: ir.IRBuilder, value: ir.Value, lane_count: int = FLOAT64_LANES) -> ir.Value:
    undefined = ir.VectorType(value.type, lane_count)(ir.Undefined)
    first_lane = builder.insert_element(undefined, value, cgutils.int32_t(0))
    return _emit_shuffle(builder, first_lane, first_lane, [0] * lane_count)


def _emit_shift(builder: ir.IRBuilder, vector: ir.Value, offset: int = 1, fill: float = 0.0) -> ir.Value:
    return _emit_shuffle(
        builder,
        vector.type([fill] * FLOAT64_LANES),
        vector,
        range(FLOAT64_LANES - offset, 2 * FLOAT64_LANES - offset),
    )


def _emit_prefix_sums(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    for offset in (1, 2, 4):
        vector = builder.fadd(vector, _emit_shift(builder, vector, offset, -0.0))
    return vector


def _emit_last_lane(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    return builder.extract_element(vector, cgutils.int32_t(FLOAT64_LANES - 1))


def _emit_sum(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    for half in (4, 2, 1):
        halves = (_emit_shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
        vector = builder.fadd(*halves)
    return builder.extract_element(vector, cgutils.int32_t(0))


def _emit_multiply_add(
    builder: ir.IRBuilder, factor: ir.Value, vector: ir.Value, addend: ir.Value
) -> ir.Value:
    function_type = ir.FunctionType(vector.type, [vector.type] * 3)
    fused = cgutils.get_or_insert_function(
        builder.module, function_type, f"llvm.fmuladd.v{_FLOAT32_LANES}f32"
    )
    return builder.call(fused, [_emit_broadcast(builder, factor, _FLOAT32_LANES), vector, addend])


def _emit_relu(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    zeros = vector.type([0.0] * vector.type.count)
    return builder.select(builder.fcmp_ordered("<", vector, zeros), zeros, vector)


def _define_operator(function: Callable[..., object], instruction: str) -> None:
    vector, scalar = _FLOAT64_VECTOR, types.float64
    operand_types = (vector, vector), (vector, scalar), (scalar, vector)

    def typer(left: types.Type, right: types.Type) -> Signature | None:
        return vector(left, right) if (left, right) in operand_types else None

    def lower(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments) -> ir.Value:
        operands = (arg if arg.type == vector.llvm_type else _emit_broadcast(builder, arg) for arg in args)
        return getattr(builder, instruction)(*operands)

    type_callable(function)(lambda context: typer)
    for pair in operand_types:
        lower_builtin(function, *pair)(lower)


define_instruction(simd.broadcast_scalar, _FLOAT64_VECTOR(types.float64), _emit_broadcast)
define_instruction(simd.shift_lanes, _FLOAT64_VECTOR(_FLOAT64_VECTOR), _emit_shift)
define_instruction(simd.compute_prefix_sums, _FLOAT64_VECTOR(_FLOAT64_VECTOR), _emit_prefix_sums)
define_instruction(simd.get_last_lane, types.float64(_FLOAT64_VECTOR), _emit_last_lane)
define_instruction(simd.sum_lanes, types.float64(_FLOAT64_VECTOR), _emit_sum)
define_instruction(simd.get_float32_lane_count, types.int64(), lambda _: INT64(_FLOAT32_LANES))
define_instruction(
    simd.multiply_add, _FLOAT32_VECTOR(types.float32, _FLOAT32_VECTOR, _FLOAT32_VECTOR), _emit_multiply_add
)
define_instruction(simd.apply_relu, _FLOAT32_VECTOR(_FLOAT32_VECTOR), _emit_relu)
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
