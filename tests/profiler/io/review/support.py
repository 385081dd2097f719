"""Made-up runs, with only the keys that the first release promised."""

import json

H100 = {"name": "NVIDIA H100", "arch": "sm_90a", "emulated": False}
EMULATOR = {"name": "emulator", "arch": "gfx942", "emulated": True}


def result(uid, time_us=None, status="ok", **more):
    return {"uid": uid, "split_k": 1, "status": status, "time_us": time_us, **more}


def run(*results, m=4096, device=H100, **more):
    problem = {"dtype": "fp16", "m": m, "n": 4096, "k": 4096}
    return {"op": "gemm", "problem": problem, "device": device, "results": results, **more}


def saved(path, content):
    """A text as it is, or a run or a list of them as JSON Lines."""
    runs = [content] if isinstance(content, dict) else content
    path.write_text(runs if isinstance(runs, str) else "".join(f"{json.dumps(r)}\n" for r in runs))
    return path


def column(page, table, heading):
    index = page.locator(f"#{table} thead th").all_text_contents().index(heading) + 1
    return page.locator(f"#{table} tbody tr > :nth-child({index})").all_text_contents()
