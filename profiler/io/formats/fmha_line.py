"""The one line that CK's attention examples print."""

from collections.abc import Iterator, Sequence

from ckprof.profiler.io.formats.ckprofiler import figures_of
from ckprof.profiler.measure.results import FAILED, Report
from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention

BIASES = {
    name + rank: meaning
    for names, meanings in (
        (("n", "0"), [("none", "all")]),
        (("e", "1"), [("added", "all"), ("added", "head"), ("added", "batch_and_head")]),
        (("a", "2"), [("alibi", "head"), ("alibi", "batch_and_head")]),
    )
    for name in names
    for rank, meaning in zip(("", ":0", ":1", ":2"), (meanings[0], *meanings), strict=False)
}
"""CK's words for `bias` and `bias_per`. Where several mean the same, the first is printed."""


def _header(problem: Attention, split_k: int) -> Iterator[str]:
    """As in CK, the lengths are those of the first sequence."""
    is_group, mask = problem.mode == "group", problem.mask
    lengths = [
        f"{each[0] if each and is_group else longest}" + (f"({spans[0]})" if spans else "")
        for longest, each, spans in (
            (problem.s, problem.q_lengths, problem.q_spans),
            (problem.s_k, problem.k_lengths, problem.k_spans),
        )
    ]
    dtype = "fp8bf16" if problem.dtype.bits == 8 else problem.dtype
    layout = "-".join(dict.fromkeys((problem.layout, problem.o_layout)))
    # CK has no word for a boolean mask, or for a bias that only the heads share.
    words = (word for word, it in BIASES.items() if it == (problem.bias, problem.bias_per))
    word = next(words, f"{problem.bias}:{problem.bias_per}")
    kind, _, rank = word.partition(":")
    bias = f"bias:{'alibi' if kind == 'a' else kind}" + f"[{rank}]" * bool(rank)
    corner = f"{'tb'[mask.from_bottom]}({mask.left}:{mask.right})" if mask else "n"
    yield f"[{dtype}|{problem.mode}|{layout}] b:{problem.b}, h:{problem.h}/{problem.h_k}"
    yield f"s:{'/'.join(lengths)}, d:{problem.d}/{problem.d_v}"
    if isinstance(problem, BackwardAttention):
        yield f"scale:{problem.softmax_scale:g}, {bias}, dbias:{problem.dbias:d}"
        yield f"p_drop:{problem.p_drop:g}, s_randval:0, deterministic:{problem.deterministic:d}"
        yield f"mask:{corner}"
        return
    assert isinstance(problem, ForwardAttention)
    yield f"scale_s:{problem.softmax_scale:g}, {bias}, p_drop:{problem.p_drop:g}"
    yield f"lse:{problem.lse:d}, squant:{problem.descale:d}, mask:{corner}, v:{problem.v_layout}"
    if problem.rotary_dim:
        pairing = "inter" if problem.rotary_interleaved else "half"
        yield f"rotary_dim:{problem.rotary_dim}({pairing})"
    if split_k > 1:
        yield f"num_splits:{split_k}"
    for name in ("page_block_size", "cache_batch_idx"):
        if value := getattr(problem, name):
            yield f"{name}:{value:d}"


def result_line(report: Report, uids: Sequence[str], with_name: bool = False) -> Iterator[str]:
    assert isinstance(report.problem, Attention)
    best = report.best
    parts = list(_header(report.problem, best.split_k if best else 1))
    if best:
        parts += [best.instance.type_string] * with_name
        parts.append("{:.3f} ms, {:.2f} TFlops, {:.2f} GB/s".format(*figures_of(best, report)))
        parts += ["valid:y"] * (best.status == "ok")
    else:
        has_failed = any(result.status in FAILED for result in report.results)
        parts.append("valid:n" if has_failed else "not supported yet")
    yield ", ".join(parts) + " (estimated)" * bool(best and report.device.emulated)


def named_result_line(report: Report, uids: Sequence[str]) -> Iterator[str]:
    return result_line(report, uids, with_name=True)
