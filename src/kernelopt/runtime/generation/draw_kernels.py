"""A draw after top-k and top-p, in two launches and without a sort.

Token t is in group t % GROUPS. The k-th highest of the groups' maxima is no higher than the k-th highest
score, so only the few groups that reach it hold candidates.
"""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["words"])
def group_maxima(
    Scores: tl.tensor,
    Maxima: tl.tensor,
    Sound: tl.tensor,
    words: int,
    GROUPS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """A NaN counts as infinite. It also sets `Sound`, which the next launch may clear."""
    row, groups = tl.program_id(0).to(tl.int64), tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)
    highest = tl.full((128, WIDTH), -float("inf"), tl.float32)
    for start in range(0, words, 128 * GROUPS):
        tokens = start + tl.arange(0, 128)[:, None] * GROUPS + groups
        scores = tl.load(Scores + row * words + tokens, tokens < words, -float("inf"))
        highest = tl.maximum(highest, tl.where(scores == scores, scores, float("inf")))
    tl.store(Maxima + row * GROUPS + groups, tl.max(highest, 0))
    tl.store(Sound, 1)


@triton.jit
def _total(Values: tl.tensor, count: int, least: float, best: float | None, CHUNK: tl.constexpr) -> tl.tensor:
    """The weight of the values from `least` up. Without `best`, each weighs 1."""
    total = tl.zeros((CHUNK,), tl.float32)
    for start in range(0, count, CHUNK):
        at = start + tl.arange(0, CHUNK)
        values = tl.load(Values + at, at < count, -float("inf"))
        total += tl.where(values >= least, 1.0 if best is None else tl.exp(values - best), 0.0)
    return tl.sum(total)


@triton.jit
def _ranked(rank: tl.tensor) -> tl.tensor:
    """The float that has this place among all 2³² in ascending order."""
    return (
        tl.where(rank >= 1 << 31, rank - (1 << 31), (1 << 32) - 1 - rank)
        .to(tl.uint32)
        .to(tl.float32, bitcast=True)
    )


@triton.jit
def _cut(Values: tl.tensor, count: int, weight: float, best: float | None, CHUNK: tl.constexpr) -> tl.tensor:
    """The highest value from which up they have this weight, by bisection. Else the lowest finite float."""
    rank, bit = tl.full((), 0, tl.int64), tl.full((), 1 << 31, tl.int64)
    for _ in range(32):
        rank += tl.where(_total(Values, count, _ranked(rank + bit), best, CHUNK) >= weight, bit, 0)
        bit >>= 1
    return _ranked(tl.maximum(rank, 1 << 23))


@triton.jit(do_not_specialize=["words", "top_k"])
def draw_from_top(
    Scores: tl.tensor,
    Noise: tl.tensor,
    Maxima: tl.tensor,
    Scratch: tl.tensor,
    Chosen: tl.tensor,
    Sound: tl.tensor,
    words: int,
    top_k: int,
    top_p: float,
    GROUPS: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """One program a row. A row of `Scratch` has room for the groups, and for every token and its score."""
    row, groups = tl.program_id(0).to(tl.int64), tl.arange(0, GROUPS)
    Scores, Noise, Maxima = Scores + row * words, Noise + row * words, Maxima + row * GROUPS
    Groups = Scratch + row * (GROUPS + 2 * words)
    Tokens, Values = Groups + GROUPS, (Groups + GROUPS + words).to(tl.pointer_type(tl.float32))

    maxima = tl.load(Maxima + groups)
    best, bound = tl.max(maxima), _cut(Maxima, GROUPS, top_k, None, GROUPS)
    tl.store(Sound, 0, tl.abs(best) == float("inf"))
    reach = (maxima >= bound).to(tl.int32)
    tl.store(Groups + tl.cumsum(reach) - 1, groups, reach > 0)
    tl.debug_barrier()

    # The candidates, in the order of their tokens.
    hits, count = tl.sum(reach), 0
    for start in range(0, hits * tl.cdiv(words, GROUPS), 2 * GROUPS):
        places = start + tl.arange(0, 2 * GROUPS)
        found = places // hits * GROUPS + tl.load(Groups + places % hits)
        scores = tl.load(Scores + found, found < words, -float("inf"))
        high = (scores >= bound).to(tl.int32)
        places = count + tl.cumsum(high) - 1
        tl.store(Tokens + places, found, high > 0)
        tl.store(Values + places, scores, high > 0)
        count += tl.sum(high)
    tl.debug_barrier()

    # Top-k keeps all that tie with its last token. Top-p keeps a token if those ahead weigh less than `room`.
    least, room = _cut(Values, count, top_k, None, CHUNK), float("inf")
    if top_p < 1:
        room = top_p * _total(Values, count, least, best, CHUNK)
        least = tl.maximum(least, _cut(Values, count, room, best, CHUNK))
    above, ties = 0.0, 0
    for start in range(0, count, CHUNK):
        at = start + tl.arange(0, CHUNK)
        values = tl.load(Values + at, at < count, -float("inf"))
        above += tl.sum(tl.where(values > least, tl.exp(values - best), 0.0))
        ties += tl.sum((values == least).to(tl.int32))

    winner, highest = 0, 0.0
    for start in range(0, count, CHUNK):
        at = start + tl.arange(0, CHUNK)
        values, tokens = tl.load(Values + at, at < count, -float("inf")), tl.load(Tokens + at, at < count, 0)
        weights, tied = tl.exp(values - best), (values == least).to(tl.int32)
        # Of equal tokens, a stable sort puts later ones ahead.
        kept = (values > least) | ((tied > 0) & (above + (ties - tl.cumsum(tied)) * weights < room))
        ties -= tl.sum(tied)
        ratios = tl.where(kept, weights / tl.load(Noise + tokens), 0.0)
        top = tl.max(ratios)
        winner = tl.where(top > highest, tl.min(tl.where(ratios == top, tokens, words)), winner)
        highest = tl.maximum(highest, top)
    tl.store(Chosen + row, winner)
