"""Lowers the functions of `numerics/bits.py` to LLVM instructions, and overloads `hash_value`."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import literal_unroll, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import lower_builtin, overload, type_callable

from framework.core.numerics import bits
from framework.core.numerics.hashing import hash_items, hash_value
from framework.core.numerics.random import derive_key

INT64 = ir.IntType(64)
_INT128 = ir.IntType(128)

type Arguments = Sequence[ir.Value]
type Typer = Callable[..., Signature | types.Type | None]
"""Maps the argument types of a call to its signature or return type, or to None if they are unsupported."""
type Lowering = Callable[[BaseContext, ir.IRBuilder, Signature, Arguments], ir.Value]


def define_intrinsic(
    function: Callable[..., object], typer: Typer, *argument_types: types.Type | type[types.Type]
) -> Callable[[Lowering], Lowering]:
    """Register `typer` for calls of `function`, and return the decorator that registers their lowering."""
    type_callable(function)(lambda context: typer)
    return lower_builtin(function, *argument_types)


def define_instruction(
    function: Callable[..., object],
    signature: Signature,
    emit: Callable[..., ir.Value],
    accepted_type: type[types.Type] = types.Type,
) -> None:
    """Lower `function` to `emit(builder, *args)`. Arguments of `accepted_type` are cast to `signature`."""

    def typer(*args: types.Type) -> Signature | None:
        return signature if all(isinstance(arg, accepted_type) for arg in args) else None

    typer.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    define_intrinsic(function, typer, *signature.args)(lambda context, builder, _, args: emit(builder, *args))


def has_cpu_feature(name: str) -> bool:
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def get_data_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    """Return a pointer to the first element of the array `args[0]`."""
    return context.make_array(signature.args[0])(context, builder, args[0]).data


def _define_integer_instruction(function: Callable[..., int], emit: Callable[..., ir.Value]) -> None:
    signature = types.int64(*[types.int64] * function.__code__.co_argcount)
    define_instruction(function, signature, emit, accepted_type=types.Integer)


def _emit_multiply_high(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    product = builder.mul(builder.zext(left, _INT128), builder.zext(right, _INT128))
    return builder.trunc(builder.lshr(product, _INT128(64)), INT64)


def _emit_find_highest_bit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return builder.sub(INT64(63), builder.ctlz(value, cgutils.false_bit))


def _emit_select_nth_bit(builder: ir.IRBuilder, value: ir.Value, rank: ir.Value) -> ir.Value:
    if has_cpu_feature("bmi2"):
        function_type = ir.FunctionType(INT64, [INT64, INT64])
        deposit = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.bmi.pdep.64")
        return builder.call(deposit, [builder.shl(INT64(1), rank), value])
    slot = cgutils.alloca_once_value(builder, value)
    with cgutils.for_range(builder, rank):
        remaining = builder.load(slot)
        builder.store(builder.and_(remaining, builder.sub(remaining, INT64(1))), slot)
    remaining = builder.load(slot)
    return builder.and_(remaining, builder.neg(remaining))


def _emit_assume_non_negative(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    builder.assume(builder.icmp_signed(">=", value, INT64(0)))
    return value


_define_integer_instruction(bits.wrapping_add, ir.IRBuilder.add)
_define_integer_instruction(bits.wrapping_multiply, ir.IRBuilder.mul)
_define_integer_instruction(bits.multiply_high, _emit_multiply_high)
_define_integer_instruction(bits.shift_left, ir.IRBuilder.shl)
_define_integer_instruction(bits.shift_right, ir.IRBuilder.lshr)
_define_integer_instruction(bits.count_bits, ir.IRBuilder.ctpop)
_define_integer_instruction(
    bits.find_lowest_bit, lambda builder, value: builder.cttz(value, cgutils.false_bit)
)
_define_integer_instruction(bits.find_highest_bit, _emit_find_highest_bit)
_define_integer_instruction(bits.select_nth_bit, _emit_select_nth_bit)
_define_integer_instruction(bits.assume_non_negative, _emit_assume_non_negative)
define_instruction(
    bits.float_to_bits, types.int64(types.float64), lambda builder, value: builder.bitcast(value, INT64)
)
define_instruction(
    bits.bits_to_float,
    types.float64(types.int64),
    lambda builder, value: builder.bitcast(value, ir.DoubleType()),
)


@type_callable(bits.select_branchless)
def _type_select(context: Context) -> Typer:
    def typer(condition: types.Type, if_true: types.Type, if_false: types.Type) -> Signature:
        result_type = context.unify_types(types.unliteral(if_true), types.unliteral(if_false))
        return result_type(types.boolean, result_type, result_type)

    return typer


@lower_builtin(bits.select_branchless, types.boolean, types.Any, types.Any)
def _lower_select(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    result = builder.select(*args)
    result.set_metadata("unpredictable", builder.module.add_metadata([]))
    return result


def _type_to_scalar64(element: types.Type) -> types.Type:
    return types.float64 if isinstance(element, types.Float) else types.int64


@define_intrinsic(bits.to_scalar64, _type_to_scalar64, types.Number)
def _lower_cast(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    return context.cast(builder, args[0], signature.args[0], signature.return_type)


@define_intrinsic(
    bits.prefetch, lambda array, offset: types.none(array, types.int64), types.Array, types.int64
)
def _lower_prefetch(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    start = get_data_pointer(context, builder, signature, args)
    address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [args[1]])
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    read_access, max_locality, data_cache = cgutils.int32_t(0), cgutils.int32_t(3), cgutils.int32_t(1)
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [address, read_access, max_locality, data_cache])
    return context.get_dummy_value()


@define_intrinsic(bits.allocate_on_stack, lambda template: template, types.Any)
def _lower_allocate(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    def allocate_array(array_type: types.Array, template: ir.Value, size: int) -> ir.Value:
        array = context.make_array(array_type)(context, builder, template)
        with builder.goto_entry_block():  # `cgutils.alloca_once` would zero the buffer on every call
            buffer = builder.alloca(ir.ArrayType(context.get_data_type(array_type.dtype), size))
        buffer.align = 64
        array.data = builder.bitcast(buffer, array.data.type)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()

    template_type, template = signature.args[0], args[0]
    if isinstance(template_type, types.Array):
        return allocate_array(template_type, template, bits.MAX_STACK_ELEMENTS)
    [counter_type] = template_type.members.values()
    return builder.insert_value(
        template, allocate_array(counter_type, builder.extract_value(template, 0), 2), 0
    )


def _compute_state_bytes(state_type: types.Type) -> float:
    if isinstance(state_type, types.BaseTuple):
        return sum(map(_compute_state_bytes, state_type))
    return 8 if isinstance(state_type, types.Integer | types.Float | types.Boolean) else float("inf")


def _check_state_type(state_type: types.Type) -> types.Type:
    if _compute_state_bytes(state_type) > bits.STATE_BUFFER_BYTES:
        raise TypingError(
            f"a state must be a number or a tuple of up to {bits.STATE_BUFFER_BYTES // 8} numbers here"
        )
    return state_type


def _get_state_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    """Return a pointer, typed like `args[2]`, to row `args[1]` of the state buffer `args[0]`."""
    start = get_data_pointer(context, builder, signature, args)
    address = builder.gep(start, [builder.mul(args[1], INT64(bits.STATE_BUFFER_BYTES))])
    return builder.bitcast(address, args[2].type.as_pointer())


def _type_store_state(buffer: types.Type, index: types.Type, state: types.Type) -> Signature:
    return types.none(buffer, types.int64, _check_state_type(state))


@define_intrinsic(bits.store_state, _type_store_state, types.Array, types.int64, types.Any)
def _lower_store(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    builder.store(args[2], _get_state_pointer(context, builder, signature, args))
    return context.get_dummy_value()


def _type_load_state(buffer: types.Type, index: types.Type, template: types.Type) -> Signature:
    return template(buffer, types.int64, _check_state_type(template))


@define_intrinsic(bits.load_state, _type_load_state, types.Array, types.int64, types.Any)
def _lower_load(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    return builder.load(_get_state_pointer(context, builder, signature, args), typ=args[2].type)


def _type_replace_fields(instance: types.Type, fields: types.Type) -> types.Type | None:
    return instance if tuple(fields) == tuple(instance.members.values()) else None


@define_intrinsic(bits.replace_fields, _type_replace_fields, types.Any, types.BaseTuple)
def _lower_replace(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    instance = args[0]
    for index, field in enumerate(cgutils.unpack_tuple(builder, args[1])):
        instance = builder.insert_value(instance, field, index)
    return impl_ret_borrowed(context, builder, signature.return_type, instance)


@define_intrinsic(bits.interleave_last_loop, lambda: types.none)
def _lower_interleave(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Arguments
) -> ir.Value:
    def get_offset(block: ir.Block) -> int:
        return int(match[1]) if (match := re.match(r"B(\d+)", block.name)) else 0

    branches = [
        block.terminator for block in builder.function.blocks if isinstance(block.terminator, ir.Branch)
    ]
    back_edges = [edge for edge in branches if 0 < get_offset(edge.operands[0]) < get_offset(edge.parent)]
    if back_edges:
        hint = builder.module.add_metadata(["llvm.loop.interleave.count", cgutils.int32_t(4)])
        loop = ir.MDValue(builder.module, [], name=str(len(builder.module.metadata)))
        loop.operands = loop, hint  # LLVM identifies loop metadata by its self-reference
        max(back_edges, key=lambda edge: get_offset(edge.parent)).set_metadata("llvm.loop", loop)
    return context.get_dummy_value()


def _hash_heterogeneous_tuple(value: tuple[Any, ...]) -> int:
    key = len(value)
    for item in literal_unroll(value):
        key = derive_key(key, hash_value(item))
    return key


@overload(hash_value, strict=False, jit_options={"forceinline": True})
def _overload_hash_value(value: types.Type) -> Callable[..., int]:
    if isinstance(value, types.Integer | types.Boolean):
        return lambda value: bits.to_scalar64(value + 0)
    if isinstance(value, types.Float):
        return lambda value: bits.float_to_bits(bits.to_scalar64(value))
    if isinstance(value, types.BaseTuple) and len(set(value.types)) > 1:  # a loop variable has one type
        return _hash_heterogeneous_tuple
    if isinstance(value, types.UnicodeType):
        return lambda value: hash_value([ord(character) for character in value])
    return lambda value: hash_items(value)
