"""One query token over a cache: its norms, rotary embedding, the cache's write and attention."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kernelopt.agents.playbook.emit.coordinates import (
    ZERO,
    Coordinate,
    Element,
    broadcast,
    rearranges,
    spliced,
    unravelled,
)
from kernelopt.agents.playbook.emit.elements import (
    Elements,
    is_computable,
    is_constant,
    is_norm,
    lanes,
    padded,
    sole_index,
)
from kernelopt.agents.playbook.emit.proposal import Config, spec_of
from kernelopt.agents.playbook.match.one_query import (
    ONE_QUERY,
    Attention,
    Cache,
    cache_of,
    factor_of,
    head_of,
    is_cast,
    trail_of,
)
from kernelopt.agents.playbook.match.pattern import Step
from kernelopt.agents.playbook.rule import Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.shared_memory import fitted
from kernelopt.ir.aten import GETITEM, GraphIndex, Node, element_bytes
from kernelopt.ir.ops import name_of
from kernelopt.records.subject import Machine

FAMILY = "decode-attention"
APPROACH = (
    "Make the new key, store it and attend in one kernel, split over the part of the cache that is live"
)

# More would not fit a program's registers.
_MOST_FEATURES, _MOST_HEADS, _MOST_QUERY_VALUES = 256, 32, 4096
# A program notes its live tiles in the bits of one integer, and reads their mask at once.
_MOST_TILES, _MOST_KEYS = 32, 4096
# A program of the merge holds all splits.
_MOST_SPLITS = 64
# The bytes of a tile's keys, the warps, and the programs for each SM.
_TILINGS = ((8192, 4, 2), (8192, 4, 4), (16384, 8, 1))
# Up to this many keys and bytes of them, one tile without a merge takes all.
_MOST_TILE_KEYS, _MOST_TILE_BYTES = 128, 16384
# With more than this many values of queries in a program, 128 registers would spill.
_FEW_QUERY_VALUES = 1024


class Plan(NamedTuple):
    """The generated functions, and the kernels' `Sizes`."""

    functions: Elements
    sizes: dict[str, object]
    dtype: str
    # How many a program serves.
    heads: int
    item_bytes: int


def _stored(match: Match, cache: Cache, count: int) -> tuple[int, Node] | None:
    """The dimension and the position, if the cache has just got one row and attention reads all of it."""
    index, store = match.index, cache.node
    writes = name_of(store.op) in ("index_copy", "index_put") and not store.args.get("accumulate")
    found = sole_index(index, store) if writes and index.is_state(store) and match.is_free(store) else None
    sizes = [spec_of(each).numel for each in (*cache.trail, store)]
    whole = sizes == sorted(sizes, reverse=True) and sizes[-1] == count
    return found if found and whole and str(cache.element[found[0]]) == "n" else None


def _feeding(match: Match, roots: Sequence[Node], caches: Sequence[Cache], norms: bool) -> list[Node]:
    """The nodes up to `roots` that a function can compute, and that serve nothing outside the region."""
    index, inside = match.index, {node.name for node in match.nodes}
    pending, found = {root.name for root in roots} - inside, []
    while pending:
        node = index.nodes[max(pending, key=index.order.__getitem__)]
        pending.remove(node.name)
        # An op with several results comes with any of them.
        own = [node, index.nodes[node.operands[0]]] if node.op == GETITEM else [node]
        users = index.users(node)
        shared = node.name in index.graph.outputs or not {user.name for user in users} <= inside
        # The kernel reads caches and indices from memory.
        positions = [picked[1] for user in users if (picked := sole_index(index, user))]
        if node in (*positions, *(cache.node for cache in caches)) or index.is_state(node):
            continue
        if shared and not is_constant(node):
            continue
        if is_computable(index, node) and (norms or not is_norm(own[-1])):
            found += own
            inside.add(node.name)
            pending.update(node.operands)
    return found


def _queries(index: GraphIndex, attention: Attention) -> tuple[list[Node], str]:
    """The float32 factors of queries, which go into the scale, and the type that the queries have before.

    Torch's math backend widens 16-bit operands and scales them, which would keep them off the tensor cores.
    """

    def is_exact(node: Node) -> object:
        plain = rearranges(index, node) or is_cast(node) or factor_of(node)
        return plain and spec_of(node).dtype == "float32"

    trail, source = trail_of(index, attention.queries, is_exact)
    return [node for node in trail if factor_of(node)], spec_of(source).dtype


def _planned(match: Match, group: int, caches: Sequence[Cache], writes: bool, norms: bool) -> Match | None:
    """The whole region, or None if it can't have the write."""
    index, attention = match.index, match.attention
    stores = [cache.node for cache in caches] if writes else []
    olds = [index.nodes[store.args["self"]["ref"]] for store in stores]
    news = [index.nodes[(store.args.get("source") or store.args["values"])["ref"]] for store in stores]
    found = match.holding([*(node for cache in caches for node in cache.trail), *stores], None)
    beside = [index.nodes[name] for node in attention.chain for name in node.operands]
    roots = [node for node in (attention.queries, attention.bias, *news, *beside) if node]
    found = found.holding(_feeding(found, roots, caches, norms), None)
    factors, narrow = _queries(index, attention)
    functions = Elements(
        found.nodes,
        index,
        given={attention.first.name: "x"} | {node.name: index.nodes[node.operands[0]] for node in factors},
        unrounded=frozenset(node.name for node in attention.chain),
    )
    rows: list[tuple[Node, Element]] = []
    for cache, new in zip(caches, news, strict=False):
        units, width = attention.heads // group, attention.widths[len(rows)]
        if not (stored := _stored(match, cache, units * attention.length * width)):
            return None
        functions.position(stored[1], attention.length, name_of(cache.node.op) == "index_put")
        rows.append((new, broadcast(_row(cache, *stored), spec_of(new).shape)))
    if len(functions.indices) > 1:
        return None
    by_head = _write(functions, attention, group, rows)
    # A value that reads a cache would race with the program that writes it.
    if any(index.sharing(old.name).intersection(functions.operands) for old in olds):
        return None
    functions.begin("caches(operands, unit)")
    starts = zip(olds or [cache.node for cache in caches], caches, strict=True)
    functions.line(
        "return " + ", ".join(f"{functions.operand(node)} + ({own.start})" for node, own in starts)
    )

    stored_as = {spec_of(cache.node).dtype for cache in caches}
    dtype = narrow if stored_as == {narrow} else spec_of(attention.queries).dtype
    most = 1 if by_head else min(_MOST_HEADS, _MOST_QUERY_VALUES // padded(max(attention.widths)))
    heads = max(each for each in range(1, most + 1) if group % each == 0)
    numbers = [factor_of(node) or 1.0 for node in (*factors, *caches[0].trail)]
    sizes = {
        "group": group,
        "heads": heads,
        "keys": attention.length,
        "d": attention.widths[0],
        "e": attention.widths[1],
        "steps": caches[0].steps + caches[1].steps,
        "scale": float(attention.scale * math.prod(numbers)),
        "writes": writes,
        "adds": not attention.chain,
        "safe": attention.empty == "0",
    }
    plan = Plan(functions, sizes, dtype, heads, max(map(element_bytes, {dtype, *stored_as})))
    return replace(found, value=plan, writes=tuple(stores))


def _row(cache: Cache, dim: int, position: Node) -> Element:
    """The new row's element, among the values that the store is given."""
    rank = len(spec_of(position).shape) if name_of(cache.node.op) == "index_put" else 1
    return spliced(cache.element, dim, *[ZERO] * rank)


def _write(
    functions: Elements, attention: Attention, group: int, rows: Sequence[tuple[Node, Element]]
) -> bool:
    """Writes `scores`, `vectors` and `positions`, and says whether a group's heads have different masks."""
    head, key = head_of(attention, group), Coordinate.of("n", attention.length)
    functions.indices += [] if rows else ["tl.full((), -1, tl.int64), tl.full((), 1, tl.int1)"]
    functions.begin("scores(x, operands, at, unit, head, n)")
    start, scores = len(functions.lines), "x"
    if bias := attention.bias:
        scores = f"x + {functions.element(bias, attention.element(bias, head, ZERO, key))}"
    elif attention.chain:
        last = attention.chain[-1]
        scores = functions.element(last, unravelled(head * attention.length + key, spec_of(last).shape))
    functions.line(f"return {scores}")
    by_head = any(re.search(r"\bhead\b", line) for line in functions.lines[start:])

    functions.begin("vectors(operands, at, unit, head)")
    query = attention.queries, attention.element(attention.queries, head, ZERO, lanes(attention.widths[0]))
    # Loads of one shape get one layout, so no value passes through shared memory.
    functions.spread = " + 0 * head"
    vectors = [functions.element(*each) for each in (query, *rows)]
    functions.line(f"return {', '.join(vectors if rows else vectors * 3)}")

    functions.begin("positions(operands)")
    for at, call in enumerate(functions.indices):
        functions.line(f"at{at}, inside{at} = {call}")
    count = range(len(functions.indices))
    functions.line(
        f"return {' & '.join(f'inside{at}' for at in count)}, {', '.join(f'at{at}' for at in count)}"
    )
    return by_head


def _grown(match: Match) -> Match | None:
    """As much as can be fused. What can't stays outside, and its result is an input."""
    attention = match.attention
    if max(attention.widths) > _MOST_FEATURES:
        return None
    for group in (size for size in range(attention.heads, 0, -1) if attention.heads % size == 0):
        keys, values = (cache_of(match.index, attention, group, keys=each) for each in (True, False))
        if keys and values:
            break
    else:
        return None
    stores = keys.node is not values.node and all(
        sole_index(match.index, each.node) for each in (keys, values)
    )
    for writes, norms in itertools.product((True, False)[not stores :], (True, False)):
        # `cut` refuses a write that can't be in place, and `Elements` a norm that it can't tile.
        with contextlib.suppress(ValueError):
            if (found := _planned(match, group, (keys, values), writes, norms)) and found.cut:
                return found
    return None


def _configs(plan: Plan, attention: Attention, machine: Machine) -> Iterator[Config]:
    """The splits fill the card a few times over, and each loops over its share of the tiles."""
    keys, width, blocks = attention.length, padded(max(attention.widths)), attention.heads // plan.heads
    row_bytes, pdl = width * plan.item_bytes, int(machine.has_dependent_launch)
    # Without any limit, ptxas saves registers by putting loads one behind the other.
    registers = 128 if plan.item_bytes == 2 and plan.heads * width <= _FEW_QUERY_VALUES else 255
    whole = padded(keys) <= min(_MOST_TILE_KEYS, _MOST_TILE_BYTES // row_bytes)
    # A single turn reads hidden keys too, so a short request would pay for all of a large cache.
    least = 1 if blocks * keys * row_bytes <= machine.multiprocessors * _MOST_TILE_BYTES else 2
    # A large batch is fastest with more programs.
    for at in (1, 0, 2) if 2 * blocks > machine.multiprocessors else (0, 1, 2):
        tile_bytes, warps, waves = _TILINGS[at]
        bn = padded(keys) if whole else min(max(tile_bytes // row_bytes, 16), _MOST_TILE_KEYS)
        tiles = -(-keys // bn)
        wanted = max(waves * machine.multiprocessors / blocks, 1)
        turns = max(round(tiles / wanted), -(-tiles // _MOST_SPLITS), least)
        turns = min(turns, _MOST_TILES, _MOST_KEYS // bn)
        tiling = {"BN": bn, "splits": -(-tiles // turns), "warps": warps, "stages": 3, "registers": registers}
        for config in fitted(tiling, 2 * bn * row_bytes, machine, 2 * _MOST_HEADS * row_bytes):
            yield config | {"pdl": pdl}


def write(match: Match) -> Offers:
    plan, attention, out = match.plan, match.attention, spec_of(match.end)
    functions, sizes = plan.functions, ", ".join(f"{name}={value}" for name, value in plan.sizes.items())
    forward = f"""out = x0.new_empty({out.shape}, dtype=torch.{out.dtype})
return split_attention(
    out, {functions.arguments(match)}, (positions, vectors, caches, scores), tl.{plan.dtype},
    Sizes({sizes}), CONFIG,
)"""
    action = "Store the new key and value, and attend" if match.writes else "Attend"
    description = f"{action} to the live part of {attention.length} keys of {attention.widths[0]} features"
    if configs := list(_configs(plan, attention, match.machine)):
        head = functions.source() + 'OUTPUT_LAYOUT = "contiguous"'
        yield Offer(description, forward, ["split_attention"], head, configs)


RULES = [Rule(FAMILY, APPROACH, ONE_QUERY["attention"] >> Step(_grown)["plan"], write)]
