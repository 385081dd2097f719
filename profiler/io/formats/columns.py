"""The names that people give the columns of a table, and what ckprof calls them."""

import re
from collections.abc import Collection
from difflib import SequenceMatcher, get_close_matches

from ckprof.registry.reading import quoted

_FIELDS = {
    "count": "calls call_count num_calls occurrences",
    "op": "operation operator",
    "dtype": "data_type datatype precision prec in_dtype input_dtype a_type a_dtype",
    "b_dtype dtype": "b_type",
    "c_dtype": "c_type out_dtype output_dtype out_type output_type",
    "batch_count b n": "batch batch_size batchsize bs",
    "stride_a": "lda",
    "stride_b": "ldb",
    "stride_c": "ldc",
    "g": "groups group group_count num_groups",
    "filter": "kernel_size filter_size window_size",
    "input": "input_size",
    "strides": "stride",
    "dilations": "dilation",
    "left_pads": "pad pads padding",
    "h": "num_heads nheads nhead n_heads q_heads num_q_heads",
    "h_k": "num_kv_heads nheads_k nhead_k n_kv_heads",
    "s": "seqlen seq_len sequence_length q_len",
    "s_k": "seqlen_kv kv_len",
    "d": "head_dim headdim head_size hdim_q",
    "d_v": "head_dim_v",
    "p_drop": "dropout dropout_p",
    "tokens": "num_tokens",
    "experts": "num_experts",
    "top_k": "topk",
}
USUAL_NAMES = {name: fields.split() for fields, names in _FIELDS.items() for name in names.split()}
"""Each name stands for the first of its fields that the operation has."""

# A column is a result if it names a unit or a rate, or if it ends in a word such as `time`.
_RESULT = re.compile(
    r"(?:^|_)(?:[mnu\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]s|[mu]?secs?|(?:micro|milli)?seconds"
    r"|[gt]?flops?|tops|[gt]b_s|[gt]bps|latency|speedup|throughput|efficiency|percent|pct|%)(?:_|$)"
    r"|(?:^|_)(?:(?:run)?time(?:_s)?|duration|elapsed|bw|bandwidth|utili[sz]ation|err(?:or)?"
    r"|status|result|passed|uid)$"
)
# Any other column is harmless only if it consists of such words, so `d_model` is not.
_LABELS = re.compile(
    r"name|label|layer|model|network|net|notes?|comments?|remarks?|description|id|idx|index|no|"
    r"number|row|case|test|source|tags?|date|timestamp|author|owner|gpu|device|arch|unnamed|[0-9]+|#"
)
_QUALIFIERS = re.compile(r"kernel|instance|solution|best|avg|mean|median|min|max|total|cold|hot")
_SAME_NAME = 0.8
_SAME_WORD = 0.7


def heading(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().strip("\"'").strip().lower())


def usual_field(name: str, fields: Collection[str]) -> str | None:
    field = next((field for field in USUAL_NAMES.get(name, ()) if field in fields), None)
    # Only in NCHW's notation is n the batch.
    return None if field == "n" and "c" not in fields else field


def is_label_or_result(column: str) -> bool:
    words = re.findall(r"[^\W_]+|[%#]", column)
    if _RESULT.search("_".join(words)):
        return True
    telling = [word for word in words if not _QUALIFIERS.fullmatch(word)]
    return bool(telling) and all(map(_LABELS.fullmatch, telling))


def misspelt(name: str, known: Collection[str]) -> str | None:
    """Return the known name of which `name` is a slip. `q_dtype` is no slip of `c_dtype`."""
    for other in get_close_matches(name[:100], known, cutoff=_SAME_NAME):
        words, others = name.split("_"), other.split("_")
        if "".join(words) == "".join(others):
            return other
        likeness = (SequenceMatcher(None, *it).ratio() for it in zip(words, others, strict=False))
        if len(words) == len(others) and min(likeness) >= _SAME_WORD:
            return other
    return None


def unknown_name(kind: str, name: str, known: Collection[str]) -> str:
    close = misspelt(name, known)
    return f"unknown {kind} {quoted(name)}" + (f"; did you mean {close}?" if close else "")
