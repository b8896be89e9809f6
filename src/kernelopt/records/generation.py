"""How fast `generate()` is at one bucket, beside its baselines."""

from kernelopt.records.base import Record

# The keys of `Generation.baselines`.
EAGER_GENERATE, COMPILED_GENERATE = "generate()", "compiled generate()"


class Pace(Record):
    """One way to generate. A token's time is that of a step for the whole batch, with its loop."""

    first_token_ms: float
    token_ms: float
    # Over all rows of the batch.
    tokens_per_s: float
    # The floor over `token_ms`.
    floor_share: float | None = None
    # On a GPU: the weights, and the most that a call holds beside them.
    peak_bytes: int | None = None


class Generation(Record):
    """What gate 4 measured, for greedy decoding."""

    batch: int
    context: int
    prompt_tokens: int
    new_tokens: int
    optimized: Pace
    baselines: dict[str, Pace]
    # The baselines that could not run, each with the cause.
    skipped: dict[str, str] = {}
    # The step alone, with no loop around it, in the fastest of torch.compile's modes.
    best_mode: str | None = None
    best_step_ms: float | None = None
    # The weights and the live part of the cache, read once at the device's copy bandwidth.
    floor_ms: float | None = None
    # The lower 95% bound of the speedup per token over the faster of transformers' `generate()`.
    speedup_low: float = 1.0
    # Whether the bucket passed the gates, and so is in the bundle.
    served: bool = False

    @property
    def label(self) -> str:
        return f"batch={self.batch} context={self.context}"

    @property
    def rivals_ms(self) -> dict[str, float]:
        """Each baseline's time per token, by a name that can stand in a sentence."""
        rivals = {f"transformers' {name}": pace.token_ms for name, pace in self.baselines.items()}
        step = {f"the best compiled step ({self.best_mode})": self.best_step_ms} if self.best_step_ms else {}
        return rivals | step

    @property
    def is_fastest(self) -> bool:
        return self.optimized.token_ms < min(self.rivals_ms.values())

    @property
    def verdict(self) -> str:
        """Per token, and not for beams or processors, which cost more. It leads with the fastest baseline."""
        own, rivals = self.optimized.token_ms, self.rivals_ms
        fastest = min(rivals, key=rivals.__getitem__)
        if self.is_fastest:
            gain = rivals[fastest] / own
            return f"greedy generate() has {gain:.2f}× the speed of the fastest baseline, {fastest}"
        name, pace = min(self.baselines.items(), key=lambda pair: pair[1].token_ms)
        return (
            f"greedy generate() is no faster than {fastest}, "
            f"but has {pace.token_ms / own:.2f}× the speed of transformers' {name}"
        )

    @property
    def comparison(self) -> str:
        gains = [
            f"{ms / self.optimized.token_ms:.2f}× the speed of {name}" for name, ms in self.rivals_ms.items()
        ]
        return f"a token takes {self.optimized.token_ms:.3g} ms, which is {', '.join(gains)}"
