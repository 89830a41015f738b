"""What the operator lets a worker go on past. By default, nothing."""

from __future__ import annotations

import logging
from typing import NamedTuple

from streamer.worker.errors import CannotContinue

_log = logging.getLogger("streamer.worker")


class Tolerance(NamedTuple):
    accept_data_loss: bool = False
    max_transaction_wait: int | None = None

    def meet_deletion(self, what: str, resumed: str = "") -> None:
        """Raises unless the loss is accepted. `resumed` says from where it then goes on."""
        if not self.accept_data_loss:
            raise CannotContinue(
                f"{what} was deleted before it was processed, most likely because of the topic's retention. Runs may "
                "be missing. To go on from the oldest record that is left, start the workers once with "
                "--accept-data-loss."
            ) from None
        _log.error("%s was deleted. Going on%s, as --accept-data-loss allows.", what, resumed)


STRICT = Tolerance()
