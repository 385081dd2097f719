"""The vendor's libraries, through PyTorch. Only a worker imports these modules.

Each operation has a module of its name, with `prepare(problem, tensors)`. That returns the `Call`
to be timed, or raises `UnsupportedError` if there is no fair equivalent. If its problems have a
`peer_count` of 2, `prepare_second` does the same for the other library.
"""
