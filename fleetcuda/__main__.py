"""The program: the command line, with Python's collector told how little there is to find."""

import gc
import signal
import sys


def main() -> None:
    gc.set_threshold(50_000)  # nearly all that imports and surveys make is kept, so frequent sweeps are waste
    try:
        from fleetcuda import cli

        cli.main()
    except KeyboardInterrupt:  # while it loads
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # and so is the last one, which takes a tenth of a second


if __name__ == "__main__":
    main()
