"""Private interfaces of torch and Triton are used in compat/ alone, so that a new version is met there."""

import ast
import os
import re
from pathlib import Path

import pytest
import torch

import kernelopt

SOURCE = Path(kernelopt.__file__).parent
# Their job is to stand in for parts of Triton, so moving their imports would only hide what they rely on.
TRITON_ADAPTERS = {
    *(f"tools/triton/{name}.py" for name in ("binary", "card", "configs", "interpreter", "numerics")),
    "tools/triton_compile.py",
    "verification/harness/autotuner.py",
    "verification/harness/bounds.py",
}
# Kernels are copied into patches, which can't import KernelOPT. Gate 1 says what those may use.
EXEMPT = ("compat/", "tools/kernels/")
PYTHONS_OWN = {"_asdict", "_replace", "_make", "_fields", "_exit", "_getframe", "_Unpickler"}
PRIVATE = re.compile(r"_[A-Za-z]\w*")
PRIVATE_PATH = re.compile(r"(torch|triton)(\.\w+)*\._[A-Za-z][\w.]*")
INNER_MODULE = re.compile(r"(torch\.fx\.experimental|triton\.(runtime|compiler|backends))\b")
MODULE_STATE = {name for name in [*vars(torch.nn.Module()), "_call_impl"] if PRIVATE.fullmatch(name)}


def sources():
    for folder, _, names in os.walk(SOURCE, followlinks=True):
        for file in (Path(folder, name) for name in names if name.endswith(".py")):
            yield file.relative_to(SOURCE).as_posix(), file.read_text("utf-8")


def imported(node):
    origin = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
    return [origin + alias.name for alias in node.names]


def private_uses(source):
    nodes = list(ast.walk(ast.parse(source)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | PYTHONS_OWN
    own |= {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
    }

    def is_foreign(name):
        return bool(PRIVATE.fullmatch(name)) and name not in own and not name.startswith("_kernelopt")

    def is_private(node):
        match node:
            case ast.Attribute(value=owner, attr=name):
                # An op such as aten._unsafe_view is a name in the graph.
                return not ast.unparse(owner).endswith("aten") if is_foreign(name) else is_inner(node)
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(name), *_]
            ):
                return is_foreign(name)
            case ast.Constant(str(text)):
                return text in MODULE_STATE or text.startswith("_torchdynamo") or PRIVATE_PATH.fullmatch(text)
            case ast.Import() | ast.ImportFrom():
                return any(
                    PRIVATE_PATH.fullmatch(name) or INNER_MODULE.match(name) for name in imported(node)
                )

    def is_inner(node):
        return node.attr in ("experimental", "runtime", "compiler", "backends") and INNER_MODULE.match(
            ast.unparse(node)
        )

    return [f"{node.lineno}: {ast.unparse(node)}" for node in nodes if is_private(node)]


def test_only_compat_and_the_adapters_use_private_interfaces():
    uses = {name: private_uses(text) for name, text in sources() if not name.startswith(EXEMPT)}
    assert {name: found for name, found in uses.items() if found and name not in TRITON_ADAPTERS} == {}
    assert [name for name in TRITON_ADAPTERS if not uses.get(name)] == []


def test_the_source_uses_no_mock():
    assert [name for name, text in sources() if re.search(r"(import|from) unittest", text)] == []


@pytest.mark.parametrize(
    "line",
    [
        "torch._C._get_sdp_priority_order()",
        "from torch._inductor import config",
        "from torch.utils import _pytree",
        "import torch.fx.experimental.proxy_tensor",
        "from triton.runtime import driver",
        "triton.runtime.driver.active",
        "op._schema",
        "getattr(model, '_orig_mod', model)",
        "vars(model)['_modules']",
        "import_module('torch._dynamo')",
    ],
)
def test_each_way_to_reach_one_is_found(line):
    assert private_uses(line)
    assert not private_uses(
        "torch.compiler.disable(torch.ops.aten._unsafe_view.default, self._own, tile._asdict())"
    )
