"""One hiprtc compilation: `python -P hiprtc_process.py OUTPUT OPTION...`, source on standard input.

hiprtc ends its process when asked for a target that it does not know, so it gets one of its own.
This file imports nothing of ckprof, which keeps that process quick to start.
"""

import sys
from pathlib import Path
from typing import Any

from rocm.bindings import hiprtc


def _call(name: str, *arguments: object) -> Any:
    status, *outputs = getattr(hiprtc, name)(*arguments)
    if status != hiprtc.hiprtcResult.HIPRTC_SUCCESS:
        sys.exit(f"{name} failed: {status.name}")
    return outputs[0] if outputs else None


def main(output: str, *options: str) -> None:
    program = _call("hiprtcCreateProgram", sys.stdin.buffer.read(), b"kernel.hip", 0, [], [])
    encoded = [option.encode() for option in options]
    [status] = hiprtc.hiprtcCompileProgram(program, len(encoded), encoded)
    if status != hiprtc.hiprtcResult.HIPRTC_SUCCESS:
        log = bytearray(_call("hiprtcGetProgramLogSize", program) + 1)
        _call("hiprtcGetProgramLog", program, log)
        sys.exit(log.rstrip(b"\0").decode(errors="replace") or status.name)
    code = bytearray(_call("hiprtcGetCodeSize", program))
    _call("hiprtcGetCode", program, code)
    Path(output).write_bytes(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
