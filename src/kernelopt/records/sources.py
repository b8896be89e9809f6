"""What can be read from a patch's or a kernel's source without running it."""

import ast
import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from kernelopt.records.base import digest

if TYPE_CHECKING:
    from kernelopt.records.patch import Patch


def constants(source: str) -> dict[str, Any]:
    """The literals that a file assigns at its top level. `dict(a=1)` counts as one."""
    return _literals(ast.parse(source).body)


def _literals(statements: Iterable[ast.stmt]) -> dict[str, Any]:
    found = {}
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            try:
                found[ast.unparse(target)] = ast.literal_eval(_DictCalls().visit(statement.value))
            except (ValueError, TypeError):
                found.pop(ast.unparse(target), None)
    return found


class _DictCalls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) != "dict" or node.args:
            return node
        return ast.Dict(
            [ast.Constant(item.arg) for item in node.keywords], [item.value for item in node.keywords]
        )


@functools.lru_cache(256)
def imports_triton(source: str) -> bool:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module or ""]
                if isinstance(node, ast.ImportFrom)
                else [alias.name for alias in node.names]
            )
            if any(name.split(".")[0] in ("triton", "liger_kernel") for name in names):
                return True
    return False


def kernel_names(source: str) -> list[str]:
    """The file's Triton functions. A profiler knows a kernel by that name."""
    return re.findall(r"^@(?:\w+\.)*jit\b.*\n(?:@.*\n)*def (\w+)", source, re.MULTILINE)


def prepares(source: str) -> bool:
    """Whether a graph patch makes tensors of its own from the weights."""
    return re.search(r"^(def prepare\(|prepare\s*=)", source, re.M) is not None


def resizes(source: str) -> bool:
    """Whether a graph patch says itself how large its results are, at any size of its inputs."""
    return "\ndef result_shapes(" in source and not prepares(source)


def is_opaque(source: str) -> bool:
    """Whether a graph patch runs as written, instead of being traced by Inductor."""
    stated = constants(source) if "OPAQUE" in source else {}
    return bool(stated.get("OPAQUE", imports_triton(source)))


class Tuning(NamedTuple):
    """What a patch file says about its configs."""

    configs: tuple[Any, ...]
    finer: tuple[Any, ...]
    chosen: dict[str, Any] | None
    # The file without the statement that chooses.
    untuned: str


@functools.lru_cache(512)
def tuning(source: str) -> Tuning:
    """A `CONFIG` below the file's functions is its choice. One above them is only a default."""
    try:
        body = ast.parse(source).body if "CONFIG" in source else []
    except (SyntaxError, ValueError, RecursionError):
        # Gate 1 says what is wrong with it.
        body = []
    stated = _literals(body)
    choices: list[ast.stmt] = []
    for statement in body:
        if isinstance(statement, ast.FunctionDef):
            choices = []
        elif statement.col_offset == 0 and isinstance(_literals([statement]).get("CONFIG"), dict):
            choices.append(statement)
    configs, finer = (
        tuple(listed) if isinstance(listed := stated.get(name), list | tuple) else ()
        for name in ("CONFIGS", "FINER")
    )
    if not (choices and isinstance(stated.get("CONFIG"), dict)):
        return Tuning(configs, finer, None, source)
    lines = source.split("\n")
    for statement in reversed(choices):
        del lines[statement.lineno - 1 : statement.end_lineno]
    return Tuning(configs, finer, stated["CONFIG"], "\n".join(lines).rstrip() + "\n")


def variants(patch: "Patch", limit: int) -> list["Patch"]:
    """One patch per entry of `CONFIGS`. One without any, or that has made its choice, stands alone."""
    configs = patch.configs[:limit] if patch.config is None else ()
    return [patch.with_config(config) for config in configs] or [patch]


def finer_variants(patch: "Patch", limit: int) -> list["Patch"]:
    """One patch per entry of `FINER`: slower than those of `CONFIGS`, and as accurate as float32."""
    return [patch.with_config(config) for config in patch.finer[:limit] if patch.config is None]


def kernel_fingerprint(source: str) -> str:
    """Identifies an Inductor kernel by its code and argument types, without its name or tuning hints."""
    functions = [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]
    signatures = [
        ast.unparse(value)
        for decorator in functions[-1].decorator_list
        for node in ast.walk(decorator)
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant) and key.value == "signature"
    ]
    functions[-1].name = "kernel"
    for function in functions:
        function.decorator_list = []
    return digest([ast.unparse(function) for function in functions], signatures)
