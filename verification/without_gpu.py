"""Lets a file written for a GPU run on the CPU, where the interpreter stands in for the card."""

import ast
import re

_CALLS = {
    "torch.cuda.is_available": "True",
    "torch.cuda.synchronize": "None",
    "torch.cuda.set_device": "None",
    "torch.cuda.current_device": "'cpu'",
    # Any context manager that changes nothing.
    "torch.cuda.device": "torch.no_grad()",
    "torch.cuda.device_of": "torch.no_grad()",
    "torch.cuda.get_device_capability": "(9, 0)",
    "triton.runtime.driver.active.get_active_torch_device": "torch.device('cpu')",
    "torch.cuda.get_device_properties": "type('Card', (), dict(multi_processor_count=132, major=9, minor=0))",
}
_NEEDS_GPU = {
    r"\bcuda_sources\s*=": "CUDA C++",
    r"\binline_asm_elementwise\(": "inline assembly",
    r"\btriton\.experimental\b.*\bgluon\b": "Gluon",
    r"\btorch\.cuda\.(Stream|Event|CUDAGraph|(current|default)_stream)\(": "CUDA streams or graphs",
}


def needs_gpu(source: str) -> str | None:
    """What a source uses that nothing here can stand in for."""
    return next((what for pattern, what in _NEEDS_GPU.items() if re.search(pattern, source)), None)


def _edit(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The node to replace, and its new text."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) in _CALLS:
        return node, _CALLS[ast.unparse(node.func)]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "cuda":
        return node, f"({ast.unparse(node.func.value)}).cpu()"
    if isinstance(node, ast.Attribute) and node.attr == "is_cuda":
        return node, f"({ast.unparse(node.value)}).is_cpu"
    if isinstance(node, ast.Constant) and re.fullmatch(r"cuda(:\d+)?", str(node.value)):
        return node, "'cpu'"
    return None


def for_cpu(source: str) -> str:
    """The source with the CPU wherever it names or asks for CUDA. Line numbers stay."""
    while True:
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return source
        formatted = {
            id(part) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in ast.walk(node)
        }
        edits = [edit for node in ast.walk(tree) if id(node) not in formatted and (edit := _edit(node))]
        if not edits:
            return source
        data = source.encode()
        starts = [0]
        for line in data.splitlines(keepends=True):
            starts.append(starts[-1] + len(line))
        spans = [
            (
                starts[node.lineno - 1] + node.col_offset,
                starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0),
                text,
            )
            for node, text in edits
        ]
        # From the end, so that offsets hold. An edit around another waits for the next pass.
        limit = len(data)
        for start, end, text in sorted(spans, key=lambda span: (-span[0], span[1])):
            if end <= limit:
                breaks = data[start:end].count(b"\n")
                data = (
                    data[:start] + (f"({text}{chr(10) * breaks})" if breaks else text).encode() + data[end:]
                )
                limit = start
        source = data.decode()
