"""Vector loops that are written in Python, and compiled for this processor by LLVM, as numba's are.

A kernel's Python body runs once, and records what it does to `Value`s. So Python's own loops are unrolled,
and only `Code.loop` remains a loop. Nothing checks bounds: that is up to whoever calls a kernel.
"""

import ctypes
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partialmethod, reduce
from typing import Any

import torch
from llvmlite import binding, ir
from torch import Tensor

INDEX, WORD, FLOAT = ir.IntType(64), ir.IntType(32), ir.FloatType()
SHORT = ir.IntType(16)
ELEMENTS = {
    torch.float32: FLOAT,
    torch.bfloat16: SHORT,
    torch.int16: SHORT,
    torch.int32: WORD,
    torch.int64: INDEX,
}
WHOLE_NUMBERS = 1.5 * 2**23  # adding it rounds a float32, and leaves the integer in its low bits


@dataclass(frozen=True)
class Processor:
    name: str
    features: str

    @property
    def lanes(self) -> int:
        return 16 if "+avx512f" in self.features else 8

    @property
    def multiplies_pairs(self) -> bool:
        return "+avx512vnni" in self.features


@cache
def processor() -> Processor:
    return Processor(binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())


class Value:
    """An index, a float32, or a vector of lanes."""

    def __init__(self, code: Code, held: Any) -> None:
        self.code = code
        self.held = held

    def _apply(self, on_integers: str, on_floats: str, other: Value | float) -> Value:
        operands = self.held, self.code.like(self, other).held
        if FLOAT in (self.held.type, getattr(self.held.type, "element", None)):
            return Value(self.code, getattr(self.code.builder, on_floats)(*operands, flags=["contract"]))
        return Value(self.code, getattr(self.code.builder, on_integers)(*operands))

    __add__ = __radd__ = partialmethod(_apply, "add", "fadd")
    __mul__ = __rmul__ = partialmethod(_apply, "mul", "fmul")
    __sub__ = partialmethod(_apply, "sub", "fsub")
    __floordiv__ = __truediv__ = partialmethod(_apply, "sdiv", "fdiv")
    __mod__ = partialmethod(_apply, "srem", "frem")
    __or__ = partialmethod(_apply, "or_", "")
    __lshift__ = partialmethod(_apply, "shl", "")
    __rshift__ = partialmethod(_apply, "lshr", "")

    def __lt__(self, other: Value | float) -> Value:
        builder = self.code.builder
        compare = builder.icmp_signed if self.held.type == INDEX else builder.fcmp_ordered
        return Value(self.code, compare("<", self.held, self.code.like(self, other).held))

    def cast(self, how: str, element: Any) -> Value:
        return Value(self.code, getattr(self.code.builder, how)(self.held, self.code.vector(element)))

    def choose(self, if_true: Value, if_false: Value) -> Value:
        return Value(self.code, self.code.builder.select(self.held, if_true.held, if_false.held))

    def at_most(self, limit: Value | float) -> Value:
        return (self < limit).choose(self, self.code.like(self, limit))

    def in_every_lane(self) -> Value:
        builder = self.code.builder
        first = builder.insert_element(self.code.vector(self.held.type)(None), self.held, WORD(0))
        return Value(self.code, builder.shuffle_vector(first, first, self.code.vector(WORD)(None)))

    def total(self) -> Value:
        name = f"llvm.vector.reduce.fadd.v{self.code.lanes}f32"
        return self.code.intrinsic(name, FLOAT, FLOAT(0), self.held, fastmath=["reassoc"])

    def root(self) -> Value:
        return self.code.intrinsic(f"llvm.sqrt.v{self.code.lanes}f32", self.held.type, self.held)

    def plus_pairs(self, a: Value, b: Value) -> Value:
        """Each lane of `a` and `b` holds two 16-bit integers. Adds both products, in one instruction."""
        return self.code.intrinsic("llvm.x86.avx512.vpdpwssd.512", self.held.type, self.held, a.held, b.held)


class Pointer:
    """Into a tensor. Vectors are read from bfloat16 as float32, and rounded as they are written."""

    def __init__(self, code: Code, held: Any, dtype: torch.dtype) -> None:
        self.code = code
        self.held = held
        self.dtype = dtype

    def __add__(self, offset: Value | int) -> Pointer:
        index = offset.held if isinstance(offset, Value) else INDEX(offset)
        moved = self.code.builder.gep(self.held, [index], source_etype=ELEMENTS[self.dtype])
        return Pointer(self.code, moved, self.dtype)

    def __getitem__(self, offset: Value | int) -> Value:
        return Value(self.code, self.code.builder.load((self + offset).held, typ=ELEMENTS[self.dtype]))

    def __setitem__(self, offset: Value | int, value: Value) -> None:
        self.code.builder.store(value.held, (self + offset).held)

    def viewed(self, dtype: torch.dtype) -> Pointer:
        return Pointer(self.code, self.held, dtype)

    def unless(self, condition: Value, other: Pointer) -> Pointer:
        return Pointer(self.code, self.code.builder.select(condition.held, other.held, self.held), self.dtype)

    def read(self) -> Value:
        kind = self.code.vector(ELEMENTS[self.dtype])
        lanes = Value(self.code, self.code.builder.load(self.held, align=self.dtype.itemsize, typ=kind))
        if self.dtype == torch.bfloat16:
            return (lanes.cast("zext", WORD) << 16).cast("bitcast", FLOAT)
        return lanes

    def write(self, lanes: Value) -> None:
        if self.dtype == torch.bfloat16:
            lanes = (lanes.cast("bitcast", WORD) + 0x8000 >> 16).cast("trunc", SHORT)
        elif self.dtype == torch.int16:
            lanes = (lanes + WHOLE_NUMBERS).cast("bitcast", WORD).cast("trunc", SHORT)
        self.code.builder.store(lanes.held, self.held, align=self.dtype.itemsize)

    def prefetch(self) -> None:
        """Into the second-level cache. Any address is safe."""
        self.code.intrinsic("llvm.prefetch.p0", ir.VoidType(), self.held, WORD(0), WORD(2), WORD(1))


class Variable:
    """A value that is carried from one turn of a loop to the next."""

    def __init__(self, first: Value) -> None:
        self._code = first.code
        with self._code.builder.goto_entry_block():
            self._slot = self._code.builder.alloca(first.held.type)
        self.set(first)

    def get(self) -> Value:
        return Value(self._code, self._code.builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._code.builder.store(value.held, self._slot)


class Code:
    """A kernel as it is being recorded."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block())
        self.lanes = lanes

    def vector(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes)

    def full(self, number: float, element: Any = FLOAT) -> Value:
        return Value(self, self.vector(element)([number] * self.lanes))

    def like(self, model: Value, other: Value | float) -> Value:
        if isinstance(other, Value):
            return other
        kind = model.held.type
        return self.full(other, kind.element) if isinstance(kind, ir.VectorType) else Value(self, kind(other))

    def loop(self, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """From zero. It runs at least once."""
        counter = Variable(Value(self, INDEX(0)))
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(body)
        self.builder.position_at_end(body)
        yield (index := counter.get())
        counter.set(following := index + step)
        self.builder.cbranch((following < stop).held, body, after)
        self.builder.position_at_end(after)

    def intrinsic(self, name: str, result: Any, *operands: Any, **options: Any) -> Value:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        module = self.builder.module
        function = module.globals.get(name) or ir.Function(module, kind, name)
        return Value(self, self.builder.call(function, operands, **options))

    def call(self, kernel: Kernel, *arguments: Value | Pointer | int) -> None:
        function = self.builder.inttoptr(INDEX(kernel.address), kernel.kind.as_pointer())
        self.builder.call(function, [INDEX(a) if isinstance(a, int) else a.held for a in arguments])


class Kernel:
    """`body` takes a `Code`, then a `Pointer` for each dtype in `parameters` and a `Value` for each int."""

    def __init__(self, body: Callable[..., None], *parameters: torch.dtype | type[int]) -> None:
        self.kind = ir.FunctionType(
            ir.VoidType(), [INDEX if p is int else ir.PointerType() for p in parameters]
        )
        function = ir.Function(module := ir.Module(), self.kind, "kernel")
        code = Code(function, processor().lanes)
        pairs = zip(function.args, parameters, strict=True)
        body(code, *(Pointer(code, a, p) if isinstance(p, torch.dtype) else Value(code, a) for a, p in pairs))
        code.builder.ret_void()
        self._parameters = parameters
        self._engine = _compiled(module)
        self.address = self._engine.get_function_address("kernel")
        self._function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(parameters))(self.address)

    def __call__(self, *arguments: Tensor | int) -> None:
        numbers = []
        for argument, kind in zip(arguments, self._parameters, strict=True):
            if isinstance(argument, int):
                numbers.append(argument)
            elif argument.dtype == kind and argument.is_cpu and argument.is_contiguous():
                numbers.append(argument.data_ptr())
            else:
                raise TypeError(f"A kernel needs a contiguous tensor of {kind} on the CPU.")
        self._function(*numbers)


def weighted_sum(weights: Sequence[float], values: Sequence[Value]) -> Value:
    """Weights of 0 and 1 cost nothing."""
    terms = sorted(((w, v) for w, v in zip(weights, values, strict=True) if abs(w) > 1e-9), key=_is_scaled)
    return reduce(operator.add, (value * weight if weight != 1 else value for weight, value in terms))


def _is_scaled(term: tuple[float, Value]) -> bool:
    return term[0] != 1


def _compiled(module: ir.Module) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(processor().name, processor().features, opt=3, jit=True)
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # keeps each Variable in a register
    passes.run(parsed, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    return engine
