"""The 19 models of the field test, with random weights, and one step of each.

They come from torchvision, timm and transformers, which are imported only when a model is built.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod, sqrt
from typing import Any, Self

import torch

FP32, FP16, BF16 = torch.float32, torch.float16, torch.bfloat16
_LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}
_QWEN2_05B = {
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "vocab_size": 151936,
}
# With the usual scale of 1 at the end of each residual branch, a fresh network amplifies rounding
# until its gradients have little to do with fp32's, and no comparison could fail.
_BRANCH_ENDS, _BRANCH_SCALE = (".bn3", ".f.c.1", ".conv2.1"), 0.1


@dataclass(frozen=True)
class Subject:
    """A model with its inputs. It trains if it has labels."""

    model: Any
    inputs: tuple[Any, ...]
    labels: Any = None
    loss_scale: float = 1
    """With a label for each pixel, the gradients of the mean loss would vanish in fp16."""

    def step(self) -> Any:
        """Run forward, and in training also the loss and backward. There is no optimiser."""
        if self.labels is None:
            with torch.no_grad():
                return self.model(*self.inputs)
        self.model.zero_grad()
        logits = self.model(*self.inputs)
        # For a mean, PyTorch would count the labels in the logits' type, and fp16 ends at 65504.
        loss = torch.nn.functional.cross_entropy(logits, self.labels, reduction="sum")
        loss.backward(torch.full_like(loss, self.loss_scale / self.labels.numel()))
        return logits.detach()

    def copied(self, dtype: torch.dtype | None = None) -> Self:
        """A twin with its own weights, which are cast along with its inputs if a type is given."""
        inputs = tuple(it.to(dtype) if it.is_floating_point() else it for it in self.inputs)
        return replace(self, model=copy.deepcopy(self.model).to(dtype), inputs=inputs)


class _Logits(torch.nn.Module):
    """Gives a model a plain tensor as its result, with the classes along the second axis."""

    def __init__(self, inner: Any, key: str) -> None:
        super().__init__()
        self.inner, self.key = inner, key

    def forward(self, *inputs: Any) -> Any:
        return self.inner(*inputs)[self.key]


class _Language(_Logits):
    """A language model, whose logits have a row for each token."""

    def forward(self, tokens: Any, mask: Any = None) -> Any:
        return self.inner(tokens, attention_mask=mask).logits.flatten(0, 1)


class _Decoder(_Logits):
    """Decodes one token. Every step starts from the same cache of keys and values."""

    def forward(self, tokens: Any, keys: Any, values: Any) -> Any:
        from transformers import DynamicCache

        cache = DynamicCache(config=self.inner.config)
        [layer] = cache.layers
        layer.lazy_initialization(keys, values)
        layer.keys, layer.values = keys, values
        return self.inner(tokens, past_key_values=cache).logits.flatten(0, 1)


def vision(
    name: str, shape: tuple[int, ...], dtype: torch.dtype, channels_last: bool, trains: bool = True
) -> Subject:
    """A model of torchvision, or of timm if its name starts with `timm/`."""
    model, classes, label_shape = _vision_model(name), 1000, shape[:1]
    if name.startswith("deeplab"):
        model, classes, label_shape = _Logits(model, "out"), 21, (shape[0], *shape[2:])
    damp_branches(model)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    if len(shape) == 5:
        layout, classes = torch.channels_last_3d, 400
    images = torch.randn(shape)
    if not (trains or images.is_meta):
        # With fresh running statistics, the activations would shrink until fp16 holds only zeros.
        torch.optim.swa_utils.update_bn([images], model)
    labels = torch.randint(classes, label_shape) if trains else None
    model.to(dtype, memory_format=layout).train(trains)
    loss_scale = sqrt(prod(label_shape[1:]))
    return Subject(model, (images.to(dtype, memory_format=layout),), labels, loss_scale)


def damp_branches(model: Any) -> None:
    """Scale down the norm that ends each residual branch."""
    for name, layer in model.named_modules():
        if name.endswith(_BRANCH_ENDS) or getattr(layer, "use_res_connect", False):
            *_, last = (it for it in layer.modules() if hasattr(it, "running_mean"))
            torch.nn.init.constant_(last.weight, _BRANCH_SCALE)


def _vision_model(name: str) -> Any:
    if name.startswith("timm/"):
        import timm

        return timm.create_model(name.removeprefix("timm/"))
    import torchvision

    # A segmentation model would otherwise download its backbone's weights.
    options = {"weights_backbone": None} if name.startswith("deeplab") else {}
    # RegNet computes its widths with tensors, which therefore need values.
    device = torch.get_default_device()
    with torch.device("cpu" if name.startswith("regnet") else device):
        return torchvision.models.get_model(name, **options).to(device)


def _transformer(kind: str, **sizes: Any) -> Any:
    import transformers

    model = getattr(transformers, kind)
    config = model.config_class(num_hidden_layers=1, attn_implementation="sdpa", **sizes)
    return model(config).to(BF16)


def _language(
    kind: str, shape: tuple[int, int], *, padded: bool = False, trains: bool = True, **sizes: Any
) -> Subject:
    """A padded batch has sequences from half of the full length up to all of it."""
    model, (batch, length) = _transformer(kind, **sizes), shape
    tokens = torch.randint(model.config.vocab_size, shape)
    lengths = torch.linspace(length // 2, length, batch)
    masks = [(torch.arange(length) < lengths[:, None]).long()] * padded
    labels = tokens.flatten() if trains else None
    return Subject(_Language(model, "logits").train(trains), (tokens, *masks), labels)


def _decoding(kind: str, batch: int, earlier_tokens: int, **sizes: Any) -> Subject:
    model = _transformer(kind, **sizes)
    config = model.config
    head = config.hidden_size // config.num_attention_heads
    cached = torch.randn(2, batch, config.num_key_value_heads, earlier_tokens, head, dtype=BF16)
    tokens = torch.randint(config.vocab_size, (batch, 1))
    return Subject(_Decoder(model, "logits").eval(), (tokens, *cached))


def images(batch: int, size: int = 224) -> tuple[int, ...]:
    return batch, 3, size, size


_llama = partial(_language, "LlamaForCausalLM", **_LLAMA_3_8B)
MODELS: dict[str, Callable[[], Subject]] = {
    "resnet50 train fp32 nchw": partial(vision, "resnet50", images(64), FP32, False),
    "resnet50 train fp16 nchw": partial(vision, "resnet50", images(128), FP16, False),
    "mobilenet_v2 train fp16 nchw": partial(vision, "mobilenet_v2", images(128), FP16, False),
    "regnet_x_3_2gf train fp32 nchw": partial(vision, "regnet_x_3_2gf", images(64), FP32, False),
    "efficientnet_b3 train bf16 nhwc": partial(
        vision, "efficientnet_b3", images(64, 300), BF16, True
    ),
    "convnext_small train bf16 nhwc": partial(vision, "convnext_small", images(64), BF16, True),
    "deeplabv3 train fp16 nhwc": partial(vision, "deeplabv3_resnet50", images(8, 513), FP16, True),
    "r2plus1d train bf16 ndhwc": partial(vision, "r2plus1d_18", (8, 3, 16, 112, 112), BF16, True),
    "resnet50 infer batch 1": partial(vision, "resnet50", images(1), FP16, True, False),
    "mobilenet_v3 infer batch 1": partial(
        vision, "mobilenet_v3_large", images(1), FP16, True, False
    ),
    "vit_b train bf16": partial(vision, "timm/vit_base_patch16_224", images(64), BF16, False),
    "swin_t train bf16": partial(
        vision, "timm/swin_tiny_patch4_window7_224", images(64), BF16, False
    ),
    "bert train padded": partial(
        _language, "BertForMaskedLM", (32, 384), padded=True, attention_probs_dropout_prob=0.0
    ),
    "gpt2 train": partial(_language, "GPT2LMHeadModel", (8, 1024), attn_pdrop=0.0),
    "llama train": partial(_llama, (1, 4096)),
    "llama prefill padded": partial(_llama, (4, 1500), padded=True, trains=False),
    "llama decode batch 1": partial(_decoding, "LlamaForCausalLM", 1, 2000, **_LLAMA_3_8B),
    "llama decode batch 48": partial(_decoding, "LlamaForCausalLM", 48, 700, **_LLAMA_3_8B),
    "qwen decode batch 4": partial(_decoding, "Qwen2ForCausalLM", 4, 3000, **_QWEN2_05B),
}
CONVOLUTIONAL_TRAINING = list(MODELS)[:8]


def built(make: Callable[[], Subject], device: str) -> Subject:
    torch.manual_seed(0)
    with torch.device(device):
        return make()
