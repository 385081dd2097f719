"""The vendor's libraries, through PyTorch. Only a worker imports these modules.

Each operation has a module of its name, with `library()` and `prepare(problem, tensors)`. The
second returns the call to be timed, or raises `UnsupportedError` if there is no fair equivalent.
"""
