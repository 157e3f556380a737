"""The program: the command line, with Python's collector told how little there is to find."""

import gc
import signal
import sys


def main() -> None:
    # Nearly all that imports and surveys make is kept, so frequent sweeps are waste. Closed connections are not kept,
    # and have often outlived a sweep, so the older generations must not wait for ten more.
    gc.set_threshold(50_000, 1, 1)
    try:
        from fleetcuda import cli

        cli.main()
    except KeyboardInterrupt:  # while it loads
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # spares the sweep at exit, which takes a tenth of a second


if __name__ == "__main__":
    main()
