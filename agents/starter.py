"""A patch that does what its target does, for a coder to start from."""

import ast
import textwrap

from kernelopt.ir.aten import Node, Region
from kernelopt.ir.ops import kind_of, name_of
from kernelopt.records.blocks import Block
from kernelopt.records.search import Target
from kernelopt.records.subject import Device
from kernelopt.tools.inductor.kernel import TritonKernel

_OWN_KERNEL = "kernelopt.standalone.default"
# The static rules refuse these ops' names.
_OPERATORS = {"__rshift__": ">>", "__lshift__": "<<", "__and__": "&", "__or__": "|", "__xor__": "^"}
_KERNEL_HEAD = """import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from triton.language import math as tl_math
from triton.language.extra import libdevice"""


def starting_patch(target: Target, device: Device) -> str | None:
    """None for a kernel whose grid only Inductor knows, such as a cooperative reduction."""
    if target.block:
        return _kernel(target.block)
    if target.region:
        return _graph(target.region)
    return "REPLAY = True\n" if device == "cuda" else "INDUCTOR = {}\n"


def _graph(region: Region) -> str:
    head = [node.args["source"].strip() for node in region.nodes if node.op == _OWN_KERNEL][:1]
    body = list(map(_line, region.nodes))
    # A patch returns new tensors, and a result may show an input's memory.
    shown = {node.name for node in region.inputs}
    for node in region.nodes:
        if (node.value is None or kind_of(node.op) == "view" or "." not in node.op) and node.operands[:1]:
            shown |= {node.name} if node.operands[0] in shown else set()
    body += [f"{name} = {name}.clone()" for name in region.results if name in shown]
    body += [f"{name}.copy_({new})  # written in place" for name, new in region.writes.items()]
    lines = [f"{node.name},  # {node.value}" for node in region.inputs]
    arguments, statements = (textwrap.indent("\n".join(part), "    ") for part in (lines, body))
    forward = f"def forward(\n{arguments}\n):\n{statements}\n    return {', '.join(region.results) or None}\n"
    # The user's launcher may itself be called `forward`.
    own = [f"launcher_ = {node.args['launcher']}" for node in region.nodes if node.op == _OWN_KERNEL][:1]
    return "\n\n\n".join([*(head or ["import torch"]), *own, forward])


def _line(node: Node) -> str:
    if node.op == _OWN_KERNEL:
        tensors = (each["ref"] for each in node.args["inputs"])
        given = [
            next(tensors) if one is ... else repr(one) for one in ast.literal_eval(node.args["arguments"])
        ]
        return f"{node.name} = launcher_({', '.join(given)})"
    if node.op in ("aten.view.default", "aten._unsafe_view.default"):
        # Outside Inductor, its operand may have other strides than were recorded.
        return f"{node.name} = {node.operands[0]}.reshape({node.args['size']})  # {node.value}"
    if operator := _OPERATORS.get(name_of(node.op)):
        left, right = (each["ref"] if isinstance(each, dict) else each for each in node.args.values())
        return f"{node.name} = {left} {operator} {right}  # {node.value}"
    return node.line()


def _kernel(block: Block) -> str | None:
    kernel = TritonKernel(block.code)
    if not (grid_type := kernel.meta.get("grid_type", "")).startswith(("Grid", "FixedGrid")):
        return None
    function = kernel.function
    function.decorator_list = function.decorator_list[-1:]
    declared = [argument.arg for argument in function.args.args]
    tiles = [name for name in declared if name.endswith("BLOCK")]
    sizes = {"XBLOCK": 1024} if kernel.heuristic == "pointwise" and len(tiles) == 1 else {}
    if "r0_numel" in declared:
        sizes = {"XBLOCK": kernel.meta.get("min_xblock", 1), "R0_BLOCK": kernel.meta.get("min_rblock", 1024)}
    config = {name: sizes.get(name, 32) for name in tiles}
    config |= {name: kernel.options[name] for name in ("num_warps", "num_stages") if name in kernel.options}
    grid = kernel.meta.get("fixed_grid") or [
        f'triton.cdiv({axis}numel, CONFIG["{axis.upper()}BLOCK"])'
        if f"{axis.upper()}BLOCK" in tiles
        else f"{axis}numel"
        for axis in "xyz"
        if f"{axis}numel" in declared
    ]
    if grid_type == "Grid2DWithYZOverflow":
        grid[1:] = [f"min({grid[1]}, 65535)", f"triton.cdiv({grid[1]}, 65535)"]
    given = ", ".join(name for name in declared if name in kernel.parameters)
    launch = (
        f"def launch({', '.join(kernel.parameters)}):\n"
        f"    grid = ({', '.join(map(str, grid))},)\n"
        f"    {function.name}[grid]({given}, **CONFIG)\n"
    )
    functions = [ast.unparse(node) for node in kernel.module.body if isinstance(node, ast.FunctionDef)]
    return "\n\n\n".join([f"{_KERNEL_HEAD}\n\nCONFIGS = [{config!r}]", *functions, launch])
