"""Makes `triton.autotune` take a given config, so that each one it could choose gets checked."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch


@dataclass
class Tuners:
    enabled: bool = False
    # Without a GPU a tuner can't time its configs, so one is always chosen for it.
    times: bool = False
    # The most configs that a kernel launched so far can choose from, or 0 when none has a choice.
    count: int = 0
    # The configs that the last call was made to take.
    label: str = ""

    def turn(self, trial: int) -> int | None:
        return trial % self.count if self.count else None

    @contextmanager
    def forcing(self, choice: int | None) -> Iterator[None]:
        """Every tuner takes its config of this number, counting round. None leaves the choice to them."""
        self.label = ""
        if not self.enabled or "triton" not in sys.modules:
            yield
            return
        from triton.runtime.autotuner import Autotuner
        from triton.runtime.errors import OutOfResources

        own_choice = Autotuner.run

        def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
            configs = tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
            self.count = max(self.count, len(configs) if len(configs) > 1 else 0)
            if choice is None and self.times:
                return own_choice(tuner, *args, **kwargs)
            config = configs[(choice or 0) % len(configs)]
            if choice is not None and len(configs) > 1:
                self.label = f"autotune config {config.kwargs} with {config.num_warps} warps"
            if config.pre_hook:
                config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
            try:
                return tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except OutOfResources:
                # A config that doesn't fit the card can't be chosen.
                return own_choice(tuner, *args, **kwargs)

        with patch.object(Autotuner, "run", run):
            yield
