"""The flags of `tile_example_fmha_fwd` and `tile_example_fmha_bwd`."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from ckprof.profiler.io.formats.base import Command, NotBuiltError, Request, SplitK
from ckprof.profiler.io.formats.ckprofiler import usual_lines
from ckprof.profiler.io.formats.flags import Flag, Flags, usage_of
from ckprof.profiler.io.formats.fmha_line import BIASES, named_result_line, result_line
from ckprof.profiler.io.formats.named import option_of
from ckprof.registry.errors import InputError
from ckprof.registry.ops.fmha import FUSED_GEMMS
from ckprof.registry.ops.fmha.fields import MAX_LISTED
from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention
from ckprof.registry.reading import validated

_MOST_SPLITS = 128
_NO_EFFECT = "accepted, and without effect"
_SHARED = {
    "v": Flag("1", "0 skips the check"),
    "kname": Flag("0", "1 puts the winner's type string into CK's line"),
    "mode": Flag("0", "0 batch, 1 group"),
    "b": Flag("2", "sequences"),
    "h": Flag("8", "heads of Q"),
    "h_k": Flag("-1", "heads of K and V; -1 is h"),
    "s": Flag("3328", "queries; in group mode their average, or a list"),
    "s_k": Flag("-1", "keys, likewise; -1 is s"),
    "s_qpad": Flag("-1", "group mode: rows from one sequence's queries to the next's"),
    "s_kpad": Flag("-1", "the same for keys"),
    "q_eff_lens": Flag("-1", "batch mode: each sequence's queries, without padding"),
    "kv_eff_lens": Flag("-1", "the same for keys"),
    "d": Flag("128", "head size of Q and K"),
    "d_v": Flag("-1", "head size of V; -1 is d"),
    "iperm": Flag("1", "Q, K and V: 1 bhsd, 0 bshd"),
    "operm": Flag("1", "the same for O"),
    "prec": Flag("fp16", "fp16, bf16, fp32; forward also fp8bf16"),
    "bias": Flag("n", "n; e added, e:1 per head, e:2 per batch and head; a ALiBi, a:1 per batch"),
    "mask": Flag("0", "0; 1 or t, 2 or b; t:L,R[,SINKS]; b:L,R[,SINKS]; xt:W; xb:W; g:Y,X"),
    "p_drop": Flag("0", "probability of dropout"),
    "drop_seed": Flag("1", "Philox's key"),
    "drop_offset": Flag("0", "added to Philox's counter"),
    "seed": Flag("11939", "of the lengths that are drawn"),
    "json": Flag("0", "must be 0; use --json"),
}
_IGNORED = ("drop_prefs", "init", "warmup", "repeat", "timer", "jsonfile")
_IGNORED_FORWARD = ("range_q", "range_k", "range_v", "range_p", "range_o", "pack_gqa")
_FORWARD = {
    **_SHARED,
    "scale_s": Flag("0", "0 is 1/sqrt(d)"),
    "logits_soft_cap": Flag("0", "0 is none"),
    "vlayout": Flag("r", "V: r is s by d, c is d by s"),
    "lse": Flag("0", "1 also stores the log-sum-exp"),
    "num_splits": Flag("1", "split-KV, at most 128; 0 tries several"),
    "s_knew": Flag("0", "keys to append, counted in s_k; -1 draws a number"),
    "rotary_dim": Flag("0", "leading elements of Q and new K to rotate"),
    "rotary_interleaved": Flag("1", "1 rotates neighbours, 0 halves"),
    "page_block_size": Flag("0", "keys in a page of the cache"),
    "cache_batch_idx": Flag("0", "1 finds each sequence's cache through an index"),
    "squant": Flag("auto", "1 gives Q, K and V a descale factor each; auto does with -prec=fp8"),
    "qscale": Flag("n", "pt or 1 does the same"),
    "init_sink": Flag("0", "any other number gives each head a sink logit"),
}
_BACKWARD = {
    **_SHARED,
    "scale": _FORWARD["scale_s"],
    "dbias": Flag("0", "1 also stores the gradient of an added bias"),
    "sink_grad": Flag("0", "1 gives each head a sink logit, and stores its gradient"),
    "deterministic": Flag("0", "1 uses no atomics"),
}
_LAYOUTS = {"0": "bshd", "1": "bhsd"}
_TYPES = {"fp16": "fp16", "bf16": "bf16", "fp32": "fp32", "fp8bf16": "fp8", "fp8": "fp8"}
_LACKING = {
    "prec": ("fp8fp32", "mxfp8", "mxfp4", "bf8"),
    "qscale": ("bs", "2", "kvbs", "3", "mx", "4", "pth", "5", "pb"),
    "json": ("1",),
}
_FLAG_OF = {"dtype": "prec", "q_spans": "s_qpad", "k_spans": "s_kpad"}


def _read(model: type[Attention], name: str, words: Sequence[str]) -> Request:
    is_forward = model is ForwardAttention
    known = _FORWARD if is_forward else _BACKWARD
    ignored = dict.fromkeys(_IGNORED + _IGNORED_FORWARD * is_forward, Flag("", _NO_EFFECT))
    flags, notes = Flags(words, known | ignored), list[str]()
    for key, values in _LACKING.items():
        if key in flags and flags[key].lower() in values:
            raise NotBuiltError(f"-{key}={flags[key]}", "use --json" * (key == "json"))
    fields: dict[str, Any] = {
        "dtype": flags.choice("prec", _TYPES),
        "mode": flags.choice("mode", {"0": "batch", "1": "group"}),
        **{key: flags.number(key) for key in ("b", "h", "d")},
        **{key: flags.number(key) for key in ("h_k", "d_v") if flags[key] != "-1"},
        **{key: flags[key] for key in ("mask", "p_drop", "drop_seed", "drop_offset")},
        **dict(zip(("bias", "bias_per"), flags.choice("bias", BIASES), strict=True)),
        "layout": flags.choice("iperm", _LAYOUTS),
        "o_layout": flags.choice("operm", _LAYOUTS),
        "scale": flags["scale_s" if is_forward else "scale"],
    }
    flags.choice("json", {"0": None})
    split_k: SplitK = "sweep"
    if is_forward:
        split_k = _forward_fields(flags, fields, notes)
    else:
        fields |= {key: flags.truth(key) for key in ("dbias", "deterministic")}
        fields["sink_logit"] = flags.truth("sink_grad")
    _lengths(flags, fields, notes)
    lists = ("s", "s_k") if fields["mode"] == "group" else ("q_eff_lens", "kv_eff_lens")
    labels = _FLAG_OF | dict(zip(("q_lengths", "k_lengths"), lists, strict=True))
    labels["scale"] = "scale_s" if is_forward else "scale"
    problem = validated(model, fields, lambda field: f"-{labels.get(field, field)}")
    if problem.p_drop and split_k not in (1, "sweep"):
        notes.append("as in CK, -num_splits turns dropout off")
        problem = problem.changed(p_drop=0)
    return Request(
        problem,
        name,
        split_k,
        verify=flags.number("v") != 0,
        write=named_result_line if flags.truth("kname") else None,
        notes=tuple(notes),
    )


def _forward_fields(flags: Flags, fields: dict[str, Any], notes: list[str]) -> SplitK:
    is_old_fp8 = flags["prec"].lower() == "fp8"
    auto = is_old_fp8 and "qscale" not in flags
    fields |= {
        **{key: flags.number(key) for key in ("s_knew", "rotary_dim", "page_block_size")},
        **{key: flags.truth(key) for key in ("lse", "rotary_interleaved", "cache_batch_idx")},
        "logits_soft_cap": flags["logits_soft_cap"],
        "v_layout": flags.choice("vlayout", {"r": "r", "c": "c"}),
        "descale": flags.choice("squant", {"auto": auto, "0": False, "1": True})
        | flags.choice("qscale", {"n": False, "0": False, "pt": True, "1": True}),
        "sink_logit": flags.number("init_sink") != 0,
    }
    if is_old_fp8:
        notes.append("-prec=fp8 gives bf16 output, as -prec=fp8bf16 does")
    if fields["cache_batch_idx"] and (fields["page_block_size"] or fields["mode"] == "group"):
        notes.append("as in CK, -cache_batch_idx is dropped with pages or in group mode")
        fields["cache_batch_idx"] = False
    if not 0 <= (splits := flags.number("num_splits")) <= _MOST_SPLITS:
        raise InputError(f"-num_splits is {splits}, but must be from 0 to {_MOST_SPLITS}")
    return splits or "sweep"


def _lengths(flags: Flags, fields: dict[str, Any], notes: list[str]) -> None:
    is_group, count, seed = fields["mode"] == "group", fields["b"], flags.number("seed")
    keys = "s_k" if flags.numbers("s_k") else "s"
    for longest, key, side, pad, unpadded in (
        ("s", "s", "q", "s_qpad", "q_eff_lens"),
        ("s_k", keys, "k", "s_kpad", "kv_eff_lens"),
    ):
        given, spans = flags.numbers(key) or (-1,), flags.numbers(pad)
        takes_spans = is_group and not (side == "k" and fields.get("page_block_size"))
        for unused in [pad] * (not takes_spans) + [unpadded] * is_group:
            notes += [f"-{unused} has no effect on this problem"] * bool(flags.numbers(unused))
        if not is_group:
            if len(given) > 1:
                raise InputError(f"-{key} is a list, which needs -mode=1; or use -{unpadded}")
            fields |= {longest: given[0], f"{side}_lengths": flags.numbers(unpadded)}
            continue
        # If queries and keys have the same lengths, those must fit the padding of both.
        pads = ("s_qpad", "s_kpad") if keys == "s" else (pad,)
        most = min((span for it in pads for span in flags.numbers(it)), default=None)
        least = max(fields.get("s_knew", 0), 1) if key == keys else 1
        drawn = _around(given[-1], count - len(given) + 1, least, most, seed)
        lengths = (*given[:-1], *drawn) if len(given) < count else given
        fields |= {longest: max(lengths), f"{side}_lengths": lengths[: len(lengths) * bool(count)]}
        fields[f"{side}_spans"] = spans * takes_spans
    if fields.get("s_knew") == -1:
        most = min((fields["s"], *(fields["k_lengths"] or (fields["s_k"],))))
        fields["s_knew"] = random.Random(seed).randint(1, most) if most > 0 else 0


def _around(average: int, count: int, least: int, most: int | None, seed: int) -> list[int]:
    """Draw seeded lengths with exactly this average. None is off it by more than half."""
    reach = max(min(average // 2, average - least, average if most is None else most - average), 0)
    rng, count = random.Random(seed), min(count, MAX_LISTED + 1)
    steps = [round(rng.random() * reach) for _ in range(count // 2)]
    return [average + sign * step for step in steps for sign in (1, -1)] + [average] * (count % 2)


def _read_type(words: Sequence[str]) -> str:
    return Flags(words, _FORWARD | _BACKWARD).choice("prec", _TYPES)


def _command(model: type[Attention], known: dict[str, Flag], name: str) -> Command:
    ignored = _IGNORED + _IGNORED_FORWARD * (model is ForwardAttention)
    usage = f"{usage_of(known)}\n{', '.join(f'-{key}' for key in ignored)}:\n{'':24}{_NO_EFFECT}"
    read = partial(_read, model, name)
    return Command(
        name, usage, read, _read_type, result_line, title=f"tile_example_{model.op}'s flags"
    )


# The names that CK's examples of the fused GEMMs give to the sizes and the scale.
_GEMM_OPTIONS = {"s": "m", "s_k": "n", "d": "k", "d_v": "o", "b": "g0", "h": "g1", "scale": "alpha"}


def _as_attention(words: Sequence[str]) -> list[str]:
    parts = [word.partition("=") for word in words]
    options = {option_of(name): option_of(field) for field, name in _GEMM_OPTIONS.items()}
    named = {options.get(option, option) for option, _, _ in parts}
    return [
        *(options.get(option, option) + equals + value for option, equals, value in parts),
        *(f"{it}=1" for it in ("--b", "--h") if it not in named and named & {"--s", "--d"}),
    ]


def _named_only(words: Sequence[str]) -> NoReturn:
    raise InputError(f"{FUSED_GEMMS} takes named options only, with ckprof run")


COMMANDS = (
    *(
        _command(model, known, prefix + model.op)
        for model, known in ((ForwardAttention, _FORWARD), (BackwardAttention, _BACKWARD))
        for prefix in ("", "tile_example_")
    ),
    Command(
        FUSED_GEMMS,
        "--m M --n N --k K --o O [--g0 B] [--g1 H] [--alpha A] [--mask causal] [--layout bshd]",
        _named_only,
        _named_only,
        usual_lines,
        _as_attention,
        renamed=_GEMM_OPTIONS,
    ),
)
