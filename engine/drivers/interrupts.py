"""Keeping a first Ctrl-C back until a write has ended and its end is on the record."""

import signal
import threading

from toolstate.engine.drivers.running_calls import LAST_WAIT


class Interrupts:
    """A second Ctrl-C gets through at once. A handler of the application's own is left alone."""

    def __init__(self) -> None:
        self._holding = False
        self._timer: threading.Timer | None = None  # set once a Ctrl-C has been kept back

    def hold(self) -> None:
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            self._holding = True
            signal.signal(signal.SIGINT, self._keep_back)

    def release(self) -> bool:
        """Whether a Ctrl-C has been kept back."""
        if not self._holding:
            return False
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._holding = False
        if self._timer:
            self._timer.cancel()
        return self._timer is not None

    def _keep_back(self, *_: object) -> None:
        if self._timer:
            raise KeyboardInterrupt
        again = (threading.get_ident(), signal.SIGINT)
        self._timer = threading.Timer(LAST_WAIT, signal.pthread_kill, again)
        self._timer.daemon = True
        self._timer.start()
