"""The kernel of `ranged_attention`."""

import triton
import triton.language as tl


def tiling(width: int, itemsize: int) -> dict[str, int]:
    """Sequences are short, so tiles are. The largest fits the shared memory of every supported card."""
    padded = max(16, triton.next_power_of_2(width))
    row_bytes = padded * itemsize
    return {
        "FEATURES": padded,
        "ROWS": 64 if row_bytes <= 256 else 32 if row_bytes <= 512 else 16,
        "KEYS": 32 if row_bytes <= 512 else 16,
        "num_warps": 4,
        "num_stages": 3 if row_bytes <= 128 else 2,
    }


@triton.jit(do_not_specialize=["tokens"])
def attend_ranges(
    Q: tl.tensor, K: tl.tensor, V: tl.tensor, Table: tl.tensor, Out: tl.tensor, tokens: int, scale: float,
    q_head: int, q_row: int, k_head: int, k_row: int, v_head: int, v_row: int,
    HEADS: tl.constexpr, K_GROUP: tl.constexpr, V_GROUP: tl.constexpr, WIDTH: tl.constexpr,
    FEATURES: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """Bound by the tensor cores. The grid depends on the count of tokens alone, so a CUDA graph can hold it.

    A tile of queries takes each sequence apart, so that a NaN in one can't reach another through a zero. The
    programs along the grid's second axis share those sequences.
    """
    head = (tl.program_id(0) % HEADS).to(tl.int64)
    row = (tl.program_id(0) // HEADS).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    feature = tl.arange(0, FEATURES)
    used = feature[None, :] < WIDTH
    first = tl.load(Table + 3 * row, row < tokens, 0)
    end = tl.load(Table + 3 * row + 1, row < tokens, 0)
    sequence = tl.where(end > first, tl.load(Table + 3 * row + 2, row < tokens, 0), -1)
    inside = (row[:, None] < tokens) & used
    Q += head * q_head + row[:, None] * q_row + feature[None, :]
    K += head // K_GROUP * k_head + feature[None, :]
    V += head // V_GROUP * v_head + feature[None, :]
    Out += (row[:, None] * HEADS + head) * WIDTH + feature[None, :]
    if tl.program_id(1) == 0:
        tl.store(Out, 0.0, inside & (sequence[:, None] < 0))
    last = tl.max(sequence)
    earliest = tl.min(tl.where(sequence < 0, last + 1, sequence))
    for number in range(earliest + tl.program_id(1), last + 1, tl.num_programs(1)):
        queries = tl.load(Q, inside, 0.0)
        own = sequence == number
        low, high = tl.min(tl.where(own, first, tokens)), tl.max(tl.where(own, end, 0))
        peak = tl.full([ROWS], float("-inf"), tl.float32)
        total = tl.zeros([ROWS], tl.float32)
        mixed = tl.zeros([ROWS, FEATURES], tl.float32)
        for start in range(low, high, KEYS):
            key = start + tl.arange(0, KEYS)
            there = (key[:, None] < high) & used
            keys = tl.load(K + key[:, None].to(tl.int64) * k_row, there, 0.0)
            values = tl.load(V + key[:, None].to(tl.int64) * v_row, there, 0.0)
            scores = tl.dot(queries, tl.trans(keys), input_precision="tf32x3") * (scale * 1.4426950408889634)
            seen = (key[None, :] >= first[:, None]) & (key[None, :] < end[:, None])
            scores = tl.where(seen, scores, float("-inf"))
            higher = tl.maximum(peak, tl.max(scores, 1))
            base = tl.where(higher == float("-inf"), 0.0, higher)
            shares, fade = tl.exp2(scores - base[:, None]), tl.exp2(peak - base)
            total = total * fade + tl.sum(shares, 1)
            mixed = tl.dot(shares.to(values.dtype), values, mixed * fade[:, None], input_precision="tf32x3")
            peak = higher
        result = mixed / tl.where(total == 0, 1.0, total)[:, None]
        tl.store(Out, result.to(queries.dtype), inside & own[:, None])
