"""The playbook's dispatch patches: other ways to compile and launch the same graphs."""

import math

from kernelopt.configs.settings import Settings
from kernelopt.ir.aten import INPUT, AtenGraph, GraphIndex, Node
from kernelopt.records.patch import Patch
from kernelopt.records.roles import Brief, Capture

REPLAY, EAGER, OPTIONS = "cuda-graph-replay", "eager", "inductor-options"
PACK = "packed-tokens"
APPROACHES = {
    REPLAY: "Capture the compiled graph once and replay it, so that no kernel waits for Python.",
    EAGER: "Run the ops one by one, where that is faster than Inductor's code.",
    OPTIONS: "Let Inductor search block sizes by coordinate descent.",
    PACK: "Run a transformer's layers on only those tokens of a padded batch that reach an output.",
}
_SOURCES = {
    REPLAY: "REPLAY = True\n",
    EAGER: "EAGER = True\n",
    OPTIONS: 'INDUCTOR = {"coordinate_descent_tuning": True}\n',
    PACK: "PACK = True\n",
}
# Below this share of the call, the GPU waits long enough for a replay to be worth a try.
_BUSY_SHARE = 0.97
# With fewer, a layer takes as long as reading its weights does.
_LEAST_PACKED_TOKENS = 256


def is_allowed(family: str, settings: Settings) -> bool:
    return settings.use.playbook and "dispatch" in settings.patches and family in (settings.rules or [family])


def dispatch_patches(family: str, brief: Brief) -> list[Patch]:
    """One patch for each graph that can take it."""
    graphs = brief.capture.graphs
    if family == REPLAY:
        graphs = [
            graph
            for graph in graphs
            if all(node.value.device == "cuda" for node in graph.nodes if node.op == "input" and node.value)
        ]
    if family == PACK:
        graphs = list(filter(_may_skip_tokens, graphs))
    return [dispatch_patch(family, key) for key in dict.fromkeys(graph.fingerprint for graph in graphs)]


def dispatch_patch(family: str, fingerprint: str) -> Patch:
    source, description = _SOURCES[family], APPROACHES[family]
    return Patch(
        kind="dispatch", fingerprint=fingerprint, source=source, description=description, family=family
    )


def attentions_in(graph: AtenGraph) -> list[Node]:
    """Of a graph that `PACK` may take."""
    plain = graph.pure and not any("convolution" in node.op for node in graph.nodes)
    return [node for node in graph.nodes if plain and "scaled_dot_product" in node.op]


def _may_skip_tokens(graph: AtenGraph) -> bool:
    """Whether attention has a mask, and no output has a value for each token. The backend has the proof."""
    specs = {node.name: node.value for node in graph.nodes}
    for node in attentions_in(graph)[:1]:
        query, masked = (
            specs[node.args["query"]["ref"]],
            node.args.get("attn_bias") or node.args.get("attn_mask"),
        )
        tokens = query.shape[::2] if query and masked else (0,)
        whole = any(
            spec.shape[:2] == tokens and spec.shape[2:] for name in graph.outputs if (spec := specs[name])
        )
        return math.prod(tokens) >= _LEAST_PACKED_TOKENS and not whole
    return False


def autotuning_patches(brief: Brief) -> list[Patch]:
    """What torch.compile's max-autotune mode adds to its default, apart from the CUDA graph."""
    changes = {
        "source": 'INDUCTOR = {"max_autotune": True, "coordinate_descent_tuning": True}\n',
        "description": "Let Inductor time its own matmul and convolution templates, as max-autotune does.",
    }
    return [patch.model_copy(update=changes) for patch in dispatch_patches(OPTIONS, brief)]


def replays(patches: list[Patch]) -> bool:
    return any(patch.options.replay for patch in patches)


def replay_may_pay(latency_ms: float, busy_ms: float | None, capture: Capture) -> bool:
    """Whether the GPU waits for longer than a replay takes to copy the inputs and the outputs.

    It copies no state, such as a cache.
    """
    copied = sum(
        node.value.nbytes
        for index in map(GraphIndex, capture.graphs)
        for node in index.graph.nodes
        if node.value
        and not index.is_state(node)
        and (node.name in index.graph.outputs or (node.op == INPUT and not node.value.weight))
    )
    bandwidth = capture.machine.bandwidth_gb_s
    copies_ms = 2 * copied / bandwidth / 1e6 if bandwidth else 0.0
    return busy_ms is not None and busy_ms + copies_ms < _BUSY_SHARE * latency_ms
