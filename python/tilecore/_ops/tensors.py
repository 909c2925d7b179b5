"""Builds a tensor-level function. Dimensions are identified by the names of their loops."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from tilecore._language import ir
from tilecore._language.ir import Block, TextBlock, Value
from tilecore._language.types import INDEX, DType, TensorType, f32, make_tensor_type
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Job, Scalar, add_alignment_assumption

# Arrays that cannot be replayed are prepared at every call, so each function's text is cached.
MAX_CACHED_FUNCTIONS = 1024


class Parameter(NamedTuple):
    name: str
    type: TensorType | DType
    loops: tuple[str, ...] = ()
    """In the order of memory, so the last one is contiguous."""
    is_transposed: bool = False
    """Whether the function uses the matrix with its last two loops swapped."""


def describe_array(name: str, array: Array, loops: Sequence[str]) -> Parameter:
    """Returns the parameter for `array`, with dynamic sizes."""
    return Parameter(name, make_tensor_type(array.dtype, len(loops)), tuple(loops))


def create_matmul_job(
    mlir: str, arguments: Sequence[Array | Scalar], out: Array, options: str
) -> Job:
    """Returns the job that writes `out`. The first two `arguments` are A and B."""
    operands = {i: x for i, x in enumerate(arguments[:2]) if isinstance(x, Array)}
    options = add_alignment_assumption(options, operands | {len(arguments): out})
    return Job(mlir, arguments, [out], options=options)


class Tensor(NamedTuple):
    value: Value
    dtype: DType
    loops: Sequence[str]


def _format_maps(domain: Sequence[str], tensors: Sequence[Tensor]) -> str:
    maps = (f"affine_map<({', '.join(domain)}) -> ({', '.join(t.loops)})>" for t in tensors)
    return f"[{', '.join(maps)}]"


def _emit_linalg(
    name: str, inputs: Sequence[Value], output: Tensor, body: Block, **attributes: str
) -> Tensor:
    operands = {"inputs": inputs, "outputs": [output.value]}
    is_segmented = name != "linalg.transpose"
    result = ir.build_op(name, operands, attributes, [output.value.type], [body], is_segmented)
    return output._replace(value=result)


def _create_copy_body(dtype: DType) -> Block:
    with Block([dtype, dtype]) as body:
        ir.emit("linalg.yield", body.arguments[:1])
    return body


class TensorFunction(ir.Trace):
    """The function of a built-in operation. The body of a `with` statement emits its ops."""

    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        super().__init__(None)
        self.name = name
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.sizes: dict[str, Value] = {}

    def __enter__(self) -> Self:
        self.outer_trace = ir.swap_trace(self)
        self.body = Block().__enter__()
        self.values: dict[str, Value] = {
            name: self.body.create_value(parameter.type, f"%{name}")
            for name, parameter in self.parameters.items()
        }
        self.body.arguments = list(self.values.values())
        return self

    def __exit__(self, *exception: object) -> None:
        ir.swap_trace(self.outer_trace)

    def get_tensor(self, name: str) -> Tensor:
        """Returns the parameter `name`, transposed if it requires that."""
        _, type, loops, is_transposed = self.parameters[name]
        assert isinstance(type, TensorType)
        tensor = Tensor(self.values[name], type.dtype, loops)
        swapped = *loops[:-2], *loops[:-3:-1]
        return self.emit_transpose(tensor, swapped) if is_transposed else tensor

    def _get_size(self, loop: str) -> Value:
        if loop not in self.sizes:
            source = next(x for x in self.parameters.values() if loop in x.loops)
            attributes = {"value": f"{source.loops.index(loop)} : index"}
            (dim,) = ir.emit("arith.constant", [], [INDEX], attributes)
            (self.sizes[loop],) = ir.emit("tensor.dim", [self.values[source.name], dim], [INDEX])
        return self.sizes[loop]

    def emit_empty(self, dtype: DType, loops: Sequence[str]) -> Tensor:
        sizes, type = list(map(self._get_size, loops)), make_tensor_type(dtype, len(loops))
        return Tensor(ir.emit("tensor.empty", sizes, [type])[0], dtype, loops)

    def emit_contract(self, a: Tensor, b: Tensor, domain: Sequence[str], empty: Tensor) -> Tensor:
        dtype = empty.dtype
        zero = ir.emit_constant(0, dtype)
        zeros = _emit_linalg("linalg.fill", [zero], empty, _create_copy_body(dtype))
        extend, suffix = ("arith.extf", "f") if dtype.is_float else ("arith.extsi", "i")
        with Block([a.dtype, b.dtype, dtype]) as body:
            operands = [ir.emit(extend, [element], [dtype])[0] for element in body.arguments[:2]]
            product = ir.emit(f"arith.mul{suffix}", operands, [dtype])
            total = ir.emit(f"arith.add{suffix}", [body.arguments[2], *product], [dtype])
            ir.emit("linalg.yield", total)
        maps = _format_maps(domain, [a, b, zeros])
        return _emit_linalg("linalg.contract", [a.value, b.value], zeros, body, indexing_maps=maps)

    def emit_map(self, body: Block, inputs: Sequence[Tensor]) -> Tensor:
        """Emits a `linalg.generic`. `body` takes an element of each input, and yields an f32."""
        loops = inputs[0].loops
        empty = self.emit_empty(f32, loops)
        body.arguments.append(body.create_value(f32))
        return _emit_linalg(
            "linalg.generic",
            [tensor.value for tensor in inputs],
            empty,
            body,
            indexing_maps=_format_maps(loops, [*inputs, empty]),
            iterator_types=f"[{', '.join(['#linalg.iterator_type<parallel>'] * len(loops))}]",
        )

    def emit_traced_map(self, text: str, inputs: Mapping[str, Tensor]) -> Tensor:
        """`text` has the ops of a traced function, which names its `inputs` by their keys."""
        body = TextBlock(text, {name: tensor.dtype for name, tensor in inputs.items()})
        return self.emit_map(body, list(inputs.values()))

    def emit_transpose(self, tensor: Tensor, loops: Sequence[str]) -> Tensor:
        order = [tensor.loops.index(loop) for loop in loops]
        if order == sorted(order):
            return tensor
        empty, body = self.emit_empty(tensor.dtype, loops), _create_copy_body(tensor.dtype)
        permutation = ir.format_array_attribute("permutation", order)
        return _emit_linalg(
            "linalg.transpose", [tensor.value], empty, body, permutation=permutation
        )

    def emit_cast(self, tensor: Tensor, dtype: DType) -> Tensor:
        """Converts an f32 or i32 tensor to `dtype`."""
        if tensor.dtype == dtype:
            return tensor
        if tensor.dtype.is_float:
            name = "truncf" if dtype.is_float else "fptosi"
        elif dtype.is_float and dtype != f32:
            return self.emit_cast(self.emit_cast(tensor, f32), dtype)
        else:
            name = "sitofp" if dtype.is_float else "trunci"
        type = make_tensor_type(dtype, len(tensor.loops))
        return Tensor(ir.emit(f"arith.{name}", [tensor.value], [type])[0], dtype, tensor.loops)

    def finish(self, results: Sequence[Value]) -> str:
        """Returns the text of the function that returns `results`."""
        ir.emit("func.return", results)
        return ir.format_function(self.name, self.body)
