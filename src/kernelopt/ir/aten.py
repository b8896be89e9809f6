"""The functional ATen graph as plain data, and the regions cut from it.

In a node's arguments another node is `{"ref": name}`, a torch constant such as a dtype is
`{"torch": "float32"}`, a device is `{"device": "cuda"}` and a float that JSON lacks is `{"float": "inf"}`.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kernelopt.records.base import Record, digest

INPUT = "input"
CONSTANT = "constant"
GETITEM = "getitem"
WRITE_BACK = "aten.copy_.default"


def element_bytes(dtype: str) -> int:
    """The first number in a dtype's name is its bits. A narrower type is packed into a byte."""
    bits = re.search(r"\d+", dtype)
    return max(1, int(bits[0]) // 8) if bits else 1


class TensorSpec(Record):
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: str
    device: str = "cpu"
    # True when the value depends on parameters and buffers alone.
    weight: bool = False

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.numel * element_bytes(self.dtype)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)} stride {list(self.stride)}{' weight' if self.weight else ''}"


def refs(value: Any) -> Iterator[str]:
    """The names of the nodes that an argument refers to, in order."""
    if isinstance(value, dict) and "ref" in value:
        yield value["ref"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from refs(item)


def renamed(value: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        if "ref" in value:
            return {"ref": rename(value["ref"])}
        return {key: renamed(item, rename) for key, item in value.items()}
    return [renamed(item, rename) for item in value] if isinstance(value, list) else value


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if not isinstance(value, dict):
        return repr(value)
    ((kind, text),) = value.items()
    return {"ref": text, "torch": f"torch.{text}", "float": f"float({text!r})"}.get(kind, repr(text))


class Node(Record):
    """One operation. `args` holds every argument of the op's schema by name, defaults filled in."""

    name: str
    op: str
    args: dict[str, Any] = {}
    # None for a node that returns several tensors: GETITEM nodes (args `input`, `index`) pick them.
    value: TensorSpec | None = None

    @property
    def operands(self) -> list[str]:
        return list(dict.fromkeys(refs(list(self.args.values()))))

    def line(self) -> str:
        """The node as a line of Python."""
        if self.op == GETITEM:
            call = f"{_spelled(self.args['input'])}[{self.args['index']}]"
        elif self.op in (INPUT, CONSTANT):
            call = self.op
        else:
            listed = ", ".join(f"{key}={_spelled(value)}" for key, value in self.args.items())
            call = f"torch.ops.{self.op}({listed})"
        return f"{self.name} = {call}" + (f"  # {self.value}" if self.value else "")


class Region(Record):
    """A piece of a graph, with the values that it returns and the state that it writes.

    Activations precede weights. The nodes are functional: a write is a node that holds an input's new value.
    """

    inputs: list[Node]
    nodes: list[Node]
    # Both are empty where the last node is the only result. Read `results` instead of `returns`.
    returns: list[str] = []
    # For each input that is written in place, the node that holds its new value.
    writes: dict[str, str] = {}

    @property
    def specs(self) -> list[TensorSpec]:
        return [node.value for node in self.inputs if node.value]

    @property
    def results(self) -> list[str]:
        """The nodes that a patch's `forward` returns, in order."""
        return self.returns if self.returns or self.writes else [self.nodes[-1].name]

    @property
    def ends(self) -> list[str]:
        """The nodes that a patch stands in for: the results, then the written inputs' new values."""
        return [*self.results, *(self.writes[self.inputs[at].name] for at in self.written)]

    @property
    def written(self) -> list[int]:
        """The positions of the inputs that are written in place."""
        return [at for at, node in enumerate(self.inputs) if node.name in self.writes]

    @property
    def outputs(self) -> list[TensorSpec]:
        """What each result is."""
        specs = {node.name: node.value for node in self.nodes if node.value}
        return [specs[name] for name in self.results]

    @property
    def output(self) -> TensorSpec:
        """What the last node is. In most regions that is the only result."""
        value = self.nodes[-1].value
        assert value is not None
        return value

    @property
    def fingerprint(self) -> str:
        unused = None if self.returns or self.writes else {"returns", "writes"}
        return digest(self.model_dump(mode="json", exclude=unused))

    def source(self) -> str:
        """The region as a Python function, for people and prompts."""
        head = [f"    {node.name},  # {node.value}" for node in self.inputs]
        body = [f"    {node.line()}" for node in self.nodes]
        body += [f"    {name}.copy_({new})  # written in place" for name, new in self.writes.items()]
        end = f"    return {', '.join(self.results) or None}"
        return "\n".join(["def reference(", *head, "):", *body, end, ""])


class Cut(Record):
    """A region, and what each graph node that it holds or reads is called inside it."""

    region: Region
    names: dict[str, str]

    def outside(self, inner: Iterable[str]) -> list[str]:
        """What the graph calls these nodes of the region."""
        outer = {new: name for name, new in self.names.items()}
        return [outer[name] for name in inner]

    @property
    def inputs(self) -> list[str]:
        return self.outside(node.name for node in self.region.inputs)

    @property
    def nodes(self) -> list[str]:
        return self.outside(node.name for node in self.region.nodes)

    @property
    def ends(self) -> list[str]:
        return self.outside(self.region.ends)


class MaskShape(Record):
    """Which keys a mask left each query in the traced call: a span from a first key up to an end."""

    # Without the repeats of an expanded mask.
    shape: tuple[int, ...]
    # So many rows in a row, each with this step of its first key and of its end from the row before.
    runs: tuple[tuple[int, int, int], ...]
    # The share of all keys that lie in the spans, and whether the mask adds 0 to all of those.
    share: float
    plain: bool
    # If each query sees so many keys before its own position and so many after. None stands for all.
    band: tuple[int | None, int | None] | None


class AtenGraph(Record):
    """One graph that Dynamo captured, in execution order. It ends with a WRITE_BACK to each changed input."""

    nodes: list[Node]
    outputs: list[str]
    # False when the graph changes an input or draws random numbers.
    pure: bool = True
    # The nodes that do so, which must keep their order.
    effects: list[str] = []
    # The nodes that show the memory of their first operand.
    views: list[str] = []
    # By the name of the node that attention adds. Only `trace_model` has the values to note these.
    masks: dict[str, MaskShape] = {}

    @property
    def fingerprint(self) -> str:
        """Identifies the graph by what enters and leaves it, which holds across torch versions."""
        ends = [node for node in self.nodes if node.op == INPUT or node.name in self.outputs]
        return digest(
            sorted(f"{node.op == INPUT} {node.value} {node.value.device}" for node in ends if node.value)
        )

    def listing(self) -> str:
        return "\n".join([*(node.line() for node in self.nodes), f"return {', '.join(self.outputs)}"])


class GraphIndex:
    """Look-ups in one graph."""

    def __init__(self, graph: AtenGraph) -> None:
        self.graph = graph
        self.nodes = {node.name: node for node in graph.nodes}
        self.order = {name: position for position, name in enumerate(self.nodes)}
        self._users: dict[str, list[Node]] = {name: [] for name in self.nodes}
        self._by_op: dict[str, list[Node]] = {}
        self._by_kind: dict[tuple[str, TensorSpec | None], list[Node]] = {}
        self._outputs, self._views = set(graph.outputs), set(graph.views)
        for node in graph.nodes:
            self._by_op.setdefault(node.op, []).append(node)
            self._by_kind.setdefault((node.op, node.value), []).append(node)
            for name in node.operands:
                self._users[name].append(node)
        # For each value that a changed input takes on its way, the WRITE_BACK that ends that way.
        self._versions = {name: end for end in self.find(WRITE_BACK) for name in self._versions_before(end)}

    def find(self, *ops: str) -> list[Node]:
        found = [node for op in set(ops) for node in self._by_op.get(op, ())]
        return sorted(found, key=lambda node: self.order[node.name])

    def like(self, node: Node) -> list[Node]:
        """The nodes with this one's op, sizes, strides and dtype."""
        return self._by_kind.get((node.op, node.value), [])

    def operand(self, node: Node, argument: str) -> Node | None:
        """The node passed as `argument`, or None when that is not a tensor."""
        value = node.args.get(argument)
        return self.nodes[value["ref"]] if isinstance(value, dict) and "ref" in value else None

    def users(self, node: Node) -> list[Node]:
        return self._users[node.name]

    def only_user(self, node: Node) -> Node | None:
        """The one node that reads this one, unless the graph also returns it."""
        users = self.users(node)
        return users[0] if len(users) == 1 and node.name not in self._outputs else None

    def is_state(self, node: Node) -> bool:
        """Whether this is an input that the graph changes, or one of the values that it takes."""
        return node.name in self._versions

    def sharing(self, name: str) -> set[str]:
        """The nodes that show the same memory as this one."""
        while name in self._views:
            name = self.nodes[name].operands[0]
        found = [name]
        for each in found:
            found += [u.name for u in self._users[each] if u.name in self._views and u.operands[0] == each]
        return set(found)

    def read_outside(self, names: Iterable[str]) -> list[str]:
        """Those of these nodes that another node reads or the graph returns, in order."""
        chosen = set(names)
        return [
            name
            for name in sorted(chosen, key=self.order.__getitem__)
            if name in self._outputs or any(user.name not in chosen for user in self._users[name])
        ]

    def enclose(self, names: Iterable[str]) -> Cut:
        """The region that returns all that the graph reads from these nodes, and writes what they change."""
        chosen = {name for name in self._operations(names) if self.nodes[name].op != WRITE_BACK}
        read = self.read_outside(chosen)
        writes = [name for name in read if self._overwritten(name, chosen) and self._is_last(name)]
        # Other regions may compute a value from the weights again, for nothing.
        results = [name for name in read if name not in writes and not self._is_weight(name)]
        return self.cut(chosen, results, writes)

    def cut(self, names: Iterable[str], results: Iterable[str] = (), writes: Iterable[str] = ()) -> Cut:
        """The region made of these nodes. Names follow from structure: equal layers give equal regions.

        It returns `results` in the graph's order, and leaves each of `writes` in the memory of the state
        whose new value that is. With neither, it returns its last node. The graph computes any other node
        again if it needs it.
        """
        chosen, stored = self._operations(names), set(writes)
        if not chosen:
            raise ValueError("a region needs at least one operation")
        wanted = {*results, *stored} or {max(chosen, key=self.order.__getitem__)}
        if absent := sorted(wanted - chosen):
            raise ValueError(f"{', '.join(absent)} is not among the region's nodes")
        ends = sorted(wanted, key=self.order.__getitem__)
        if several := [name for name in ends if self.nodes[name].value is None]:
            raise ValueError(f"{several[0]} returns several tensors: add the getitem node that follows it")
        body, inputs = self._walk(ends, chosen)
        if stray := sorted(chosen - {node.name for node in body}):
            raise ValueError(f"{', '.join(stray)} does not lead to {' or '.join(ends)}")
        activations = [node for node in inputs if node.value and not node.value.weight]
        weights = [node for node in inputs if node.value and node.value.weight]
        if loose := [node.name for node in inputs if node.value is None]:
            raise ValueError(f"{', '.join(loose)} is not a single tensor: put it inside the region")
        if len(ends) > 1:
            self._require_convex(ends, {node.name for node in inputs})
        targets = {self._target(name, chosen): name for name in ends if name in stored}
        groups = (("x", activations), ("w", weights), ("v", body))
        new = {node.name: f"{letter}{at}" for letter, group in groups for at, node in enumerate(group)}
        region = Region(
            inputs=[Node(name=new[node.name], op=INPUT, value=node.value) for node in activations + weights],
            nodes=[
                Node(
                    name=new[node.name],
                    op=node.op,
                    args=renamed(node.args, new.__getitem__),
                    value=node.value,
                )
                for node in body
            ],
            returns=[new[name] for name in ends if name not in stored] if len(ends) > 1 else [],
            writes={new[old]: new[name] for old, name in targets.items()},
        )
        return Cut(region=region, names=new)

    def _operations(self, names: Iterable[str]) -> set[str]:
        chosen = set(names)
        if unknown := sorted(name for name in chosen if name not in self.nodes):
            raise ValueError(f"the graph has no node called {', '.join(unknown)}")
        return {name for name in chosen if self.nodes[name].op not in (INPUT, CONSTANT)}

    def _is_weight(self, name: str) -> bool:
        value = self.nodes[name].value
        return bool(value and value.weight)

    def _versions_before(self, end: Node) -> list[str]:
        """An in-place op's functional form takes the old value as `self`, so those lead back to the input."""
        state, node, found = self.operand(end, "self"), self.operand(end, "src"), []
        while node and state and state.op == INPUT:
            found += [node.name] if node.value == state.value else []
            if node is state:
                return found
            node = self.operand(node, "self")
        return []

    def _is_last(self, name: str) -> bool:
        """Whether the state ends with this value. Inductor would lose a copy of an earlier one."""
        return bool(name == self._versions[name].args["src"]["ref"])

    def _overwritten(self, name: str, chosen: set[str]) -> str | None:
        """The earlier value of the same state from which the chosen nodes compute this one."""
        node: Node | None = self.nodes[name]
        while node and node.name in chosen:
            node = self.operand(node, "self")
        same = node and name in self._versions and self._versions.get(node.name) is self._versions[name]
        return node.name if node and same else None

    def _target(self, name: str, chosen: set[str]) -> str:
        """The input of the region that this value may overwrite."""
        old = self._overwritten(name, chosen)
        if old is None:
            raise ValueError(
                f"{name} is not the new value of a whole buffer or argument that the graph changes"
            )
        read = {operand for each in chosen for operand in self.nodes[each].operands} - chosen
        if views := sorted(self.sharing(old) & read - {old}):
            raise ValueError(f"{views[0]} shows the memory that {name} overwrites: put it inside the region")
        if not self._is_last(name):
            raise ValueError(
                f"the graph writes that state again after {name}: return it, or add the later write"
            )
        end, shown = self._versions[name], self.sharing(old)
        users = [user for each in shown for user in self._users[each]]
        if shown & self._outputs or any(user.op == WRITE_BACK and user is not end for user in users):
            raise ValueError(f"{name} can't be written in place, since the graph keeps {old} to its end")
        return old

    def _require_convex(self, ends: list[str], inputs: set[str]) -> None:
        """One call makes all ends, so no input may depend on one. The search stops at the last input."""
        last = max(map(self.order.__getitem__, inputs), default=0)
        origins = {name: name for name in ends}
        pending = list(ends)
        for name in pending:
            if name in inputs:
                raise ValueError(
                    f"a path leaves the region at {origins[name]} and comes back through {name}: "
                    "add the nodes on it, or cut two regions"
                )
            for user in self._users[name]:
                if user.name not in origins and self.order[user.name] <= last:
                    origins[user.name] = origins[name]
                    pending.append(user.name)

    def _walk(self, ends: list[str], chosen: set[str]) -> tuple[list[Node], list[Node]]:
        """Depth first from each end: the chosen nodes, operands first, and the nodes they read."""
        body: list[Node] = []
        inputs: list[Node] = []
        seen: set[str] = set()
        stack: list[tuple[Node | None, Iterator[str]]] = [(None, iter(ends))]
        while stack:
            name = next(stack[-1][1], None)
            if name is None:
                done = stack.pop()[0]
                body += [done] if done else []
            elif name not in seen:
                seen.add(name)
                node = self.nodes[name]
                if name in chosen:
                    stack.append((node, iter(node.operands)))
                else:
                    inputs.append(node)
        return body, inputs
