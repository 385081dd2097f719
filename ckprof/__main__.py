"""`python -m ckprof`."""

from ckprof.profiler.cli import main

if __name__ == "__main__":
    main()
