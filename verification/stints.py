"""The shared device lock, held across trials: taken anew for each, it would queue behind every timing."""

import time
from contextlib import ExitStack

from kernelopt.tools.gpu import shared

# The longest that a waiting timing is kept out, beyond the trial that is under way.
STINT_S = 0.5


class Stints(ExitStack):
    """`hold` before device work, and `close` before anything slow that needs no device, such as compiling."""

    _since: float | None = None

    def hold(self) -> None:
        if self._since is None or time.monotonic() - self._since > STINT_S:
            self.close()
            self.enter_context(shared())
            self.callback(setattr, self, "_since", None)
            self._since = time.monotonic()
