"""LLVM operations that Numba does not expose. They do not validate addresses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute `a*b + c` in the precision of `a`, with a single rounding if `has_fma()`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_multiply_add(builder, *args)

    return a(a, a, a), emit_code


def _emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    # On a CPU without FMA, `llvm.fma` would call a slow emulation for each element.
    function_type = ir.FunctionType(a.type, [a.type] * 3)
    function = builder.module.declare_intrinsic("llvm.fmuladd", [a.type], function_type)
    return builder.call(function, [a, b, c])


@intrinsic
def has_fma(_: Any) -> Any:
    """Return a compile-time constant: whether the target CPU has a fused multiply-add."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        triple, _, features = context.codegen().magic_tuple()
        is_supported = not triple.startswith("x86") or "+fma" in features.split(",")
        return context.get_constant(types.boolean, is_supported)

    return types.boolean(), emit_code


@intrinsic
def evaluate_polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Apply Horner's rule to a tuple. A Python loop is not always unrolled, and then is slow."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, *lower_terms = cgutils.unpack_tuple(builder, args[1])
        for coefficient in lower_terms:
            total = _emit_multiply_add(builder, total, args[0], coefficient)
        return total

    return (x(x, coefficients), emit_code) if coefficients.dtype == x else None


@intrinsic
def make_generator(_: Any, bits: Any) -> Any:
    """Wrap a bit generator in a NumPy `Generator`.

    One that Python passes in would leak at every call, since no references are counted.
    """
    numba_type = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        generator = cgutils.create_struct_proxy(numba_type)(context, builder)
        generator.bit_generator = args[0]
        return generator._getvalue()

    return numba_type(bits), emit_code


@intrinsic
def cast_to_bits(_: Any, value: Any) -> Any:
    """Reinterpret a float as the integer of the same width."""
    integer = types.Integer.from_bitwidth(value.bitwidth)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(integer))

    return integer(value), emit_code


@intrinsic
def cast_from_bits(_: Any, bits: Any, prototype: Any) -> Any:
    """Reinterpret the low bits of an integer as a float of the type of `prototype`."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(prototype))

    return prototype(types.Integer.from_bitwidth(prototype.bitwidth), prototype), emit_code


@intrinsic
def make_pointer(_: Any, address: Any, prototype: Any) -> Any:
    """Cast `address` to a pointer to the element type of the array `prototype`."""
    pointer = types.CPointer(prototype.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(pointer))

    return pointer(types.intp, prototype), emit_code


@intrinsic
def map_rows(typing: Any, function: Any, first: Any, target: Any, sources: Any, count: Any) -> Any:
    """Set `target[row] = function(first, *(source[row] for source in sources))` for each row.

    A Python loop would do the same, but cannot request interleaving, which hides the latency of
    a polynomial's chain of dependent operations.
    """
    inner = typing.resolve_function_type(function, (first, *[target.dtype] * len(sources)), {})

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with _emit_interleaved_loop(builder, args[4]) as row:
            pointers = cgutils.unpack_tuple(builder, args[3])
            values = [builder.load(builder.gep(pointer, [row])) for pointer in pointers]
            result = context.get_function(function, inner)(builder, [args[1], *values])
            result = context.cast(builder, result, inner.return_type, target.dtype)
            builder.store(result, builder.gep(args[2], [row]))
        return context.get_dummy_value()

    return types.none(function, first, target, sources, types.intp), emit_code


@contextmanager
def _emit_interleaved_loop(builder: Any, count: Any) -> Iterator[Any]:
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        latch = builder.block
    hint = builder.module.add_metadata(["llvm.loop.interleave.count", cgutils.int32_t(4)])
    # LLVM identifies a loop's metadata by a node whose first operand is that node itself.
    properties = builder.module.add_metadata([latch.name, hint])
    properties.operands = (properties, hint)
    latch.terminator.set_metadata("llvm.loop", properties)


@intrinsic
def call_kernel(_: Any, kernel: Any, blocks: Any, count: Any) -> Any:
    """Call the C function at address `kernel` with a tuple of addresses, and a count."""

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addresses = cgutils.unpack_tuple(builder, args[1])
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in addresses]
        c_type = ir.FunctionType(ir.VoidType(), [*(p.type for p in pointers), cgutils.intp_t])
        builder.call(builder.inttoptr(args[0], c_type.as_pointer()), [*pointers, args[2]])
        return context.get_dummy_value()

    return types.none(types.intp, types.UniTuple(types.intp, len(blocks)), types.intp), emit_code
