"""One hiprtc compilation, with the source on standard input:

    python -P hiprtc_process.py LIBRARY OUTPUT OPTION...

hiprtc ends its process when asked for a target that it does not know, so it gets one of its own.
This file imports nothing of ckprof, which keeps that process quick to start.
"""

import ctypes
import sys
from pathlib import Path


def main(library: str, output: str, *options: str) -> None:
    # hiprtc opens its compiler by a name with a version, which the copy in PyTorch's wheel lacks.
    # It finds that copy only if it is loaded already.
    for comgr in sorted(Path(library).parent.glob("libamd_comgr.so*"))[:1]:
        ctypes.CDLL(str(comgr))
    hiprtc, program = ctypes.CDLL(library), ctypes.c_void_p()

    def call(name: str, *arguments: object) -> None:
        if status := getattr(hiprtc, name)(*arguments):
            sys.exit(f"{name} failed with status {status}")

    def fetch(part: str) -> bytes:
        size = ctypes.c_size_t()
        call(f"hiprtcGet{part}Size", program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value + 1)
        call(f"hiprtcGet{part}", program, content)
        return content.raw[: size.value]

    source = sys.stdin.buffer.read()
    call("hiprtcCreateProgram", ctypes.byref(program), source, b"kernel.hip", 0, None, None)
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    if status := hiprtc.hiprtcCompileProgram(program, len(options), encoded):
        log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
        sys.exit(log or f"hiprtcCompileProgram failed with status {status}")
    Path(output).write_bytes(fetch("Code"))


if __name__ == "__main__":
    main(*sys.argv[1:])
