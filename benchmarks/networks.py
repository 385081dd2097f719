"""The problems that the shipped rankers learn from: layers of well-known networks.

A layer comes at two batch sizes, which share their binaries, so the second costs no compiling.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import ckprof
from ckprof.registry.problem import Problem

# Network, type, batch sizes, and layers as: channels in and out, input, filter, then the groups
# (g; gd is depthwise), the stride (s) and the dilation (d) where they are not 1.
_CONVOLUTIONS = """
ResNet-18: fp16 256 16
    64 64 56x56 3; 64 128 56x56 3 s2; 256 256 14x14 3; 256 512 14x14 1 s2
ResNet-152: bf16 64 4
    256 64 56x56 1; 128 512 28x28 1; 1024 512 14x14 1; 512 2048 7x7 1
VGG-16: fp16 32 2
    3 64 224x224 3; 64 128 112x112 3; 256 512 28x28 3; 512 512 14x14 3
DenseNet-121: fp16 128 8
    128 32 56x56 3; 352 128 28x28 1; 128 32 14x14 3; 928 128 7x7 1
Inception-v3: fp16 128 16
    32 64 147x147 3; 48 64 35x35 5; 160 160 17x17 1x7; 384 384 8x8 3x1
YOLOv8-L: fp16 16 1
    64 128 320x320 3 s2; 128 128 80x80 3; 1024 256 80x80 1; 256 256 20x20 3
Mask R-CNN: fp16 8 2
    256 256 200x336 3; 512 256 100x168 1; 256 256 25x42 3; 256 12 100x168 1
U-Net: bf16 8 1
    64 64 512x512 3; 256 128 256x256 3; 1024 512 64x64 3; 1024 1024 32x32 3
SDXL: bf16 8 2
    320 320 128x128 3; 960 640 64x64 3; 640 640 64x64 3 s2; 2560 1280 32x32 1
PSPNet: fp16 16 2
    256 256 60x60 3 d2; 512 512 60x60 3 d4; 2048 512 60x60 1
Pix2pix: fp16 32 1
    64 128 128x128 4 s2; 256 512 32x32 4 s2; 512 512 8x8 4 s2
ESRGAN: fp16 16 1
    64 32 128x128 3; 160 32 128x128 3; 192 64 128x128 3
ViT-B: bf16 256 32
    3 768 224x224 16 s16
V-Net: fp16 4 1
    16 32 64x128x128 2 s2; 32 32 32x64x64 5; 128 128 8x16x16 5
R(2+1)D: bf16 16 2
    64 144 16x56x56 1x3x3; 144 64 16x56x56 3x1x1; 256 576 4x14x14 1x3x3
Whisper: fp16 32 1
    128 1280 3000 3; 1280 1280 3000 3 s2
HiFi-GAN: fp16 16 1
    256 256 2048 7 d3; 64 64 32768 11 d5; 128 256 4096 41 g16 s2
ResNeXt-101: fp16 64 8
    256 256 56x56 3 g32; 512 512 56x56 3 g32 s2; 512 512 28x28 3 g32; 1024 1024 14x14 3 g32;
    2048 2048 7x7 3 g32
SENet-154: bf16 64 16
    128 256 56x56 3 g64; 256 512 28x28 3 g64; 512 1024 28x28 3 g64 s2; 1024 2048 7x7 3 g64
RegNetX-400MF: fp16 256 32
    32 32 112x112 3 g2 s2; 64 64 28x28 3 g4; 160 160 14x14 3 g10; 384 384 7x7 3 g24
RegNetY-800MF: bf16 256 16
    64 64 56x56 3 g4; 320 320 28x28 3 g20 s2; 768 768 7x7 3 g48
RegNetX-4GF: fp16 128 16
    80 80 56x56 3 g2; 240 240 28x28 3 g6; 560 560 28x28 3 g14 s2
RegNetY-16GF: bf16 64 8
    224 224 56x56 3 g2; 448 448 56x56 3 g4 s2; 1232 1232 14x14 3 g11
DPN-92: fp16 128 8
    96 96 56x56 3 g32; 192 192 28x28 3 g32; 384 384 14x14 3 g32; 768 768 14x14 3 g32 s2
ShuffleNet-g8: fp16 256 32
    384 96 28x28 1 g8; 192 768 14x14 1 g8; 192 192 14x14 3 gd
MobileNetV1: fp16 256 16
    32 32 112x112 3 gd; 128 128 56x56 3 gd s2; 512 512 14x14 3 gd; 1024 1024 7x7 3 gd
MobileNetV3: bf16 256 8
    72 72 56x56 5 gd s2; 120 120 28x28 5 gd; 200 200 14x14 3 gd; 960 960 7x7 5 gd; 24 72 56x56 1
EfficientNet-B4: fp16 64 8
    144 144 190x190 3 gd s2; 336 336 48x48 5 gd; 1632 1632 12x12 5 gd; 160 960 24x24 1
ConvNeXt-L: bf16 64 8
    192 192 56x56 7 gd; 768 768 14x14 7 gd; 1536 1536 7x7 7 gd; 384 768 28x28 2 s2
Xception: fp16 64 4
    128 128 147x147 3 gd; 728 728 19x19 3 gd; 1536 1536 33x33 3 gd d2
ConvMixer: fp16 64 8
    1024 1024 16x16 9 gd; 768 768 32x32 7 gd
CSN-152: fp16 16 2
    64 64 32x56x56 3 gd; 256 256 8x14x14 3 gd
Conformer: bf16 64 8
    512 512 750 31 gd; 512 1024 750 1
"""
_DIRECTIONS = ("grouped_conv_fwd", "grouped_conv_bwd_data", "grouped_conv_bwd_weight")

# Network, type, token counts, and linear layers as outputs x inputs.
_LINEAR = """
BERT-base: fp16 16384 384
    2304x768; 768x768; 3072x768; 768x3072
ViT-L: bf16 12608 197
    3072x1024; 4096x1024; 1024x4096; 1000x1024
GPT-2 XL: fp16 8192 32
    4800x1600; 6400x1600; 1600x6400; 50304x1600
Llama-2 13B: fp16 4096 8
    15360x5120; 5120x5120; 27648x5120; 5120x13824
Qwen2 7B: bf16 2048 64
    4608x3584; 3584x3584; 37888x3584; 3584x18944
Gemma 2B: bf16 1024 1
    2560x2048; 32768x2048; 2048x16384
Phi-3 mini: bf16 512 16
    9216x3072; 16384x3072; 3072x8192; 32064x3072
DeepSeek-V3: bf16 4096 128
    1536x7168; 24576x1536; 576x7168; 7168x2048; 256x7168
T5-small: fp16 32768 256
    512x512; 2048x512; 512x2048
Swin-T: fp16 200704 3136
    288x96; 96x384; 768x192
DiT-XL: bf16 8192 512
    3456x1152; 4608x1152; 1152x4608
DLRM: fp16 65536 2048
    256x512; 1024x480; 128x256
"""
# Expression, type, two lengths of the first mode that is listed, and the lengths of the others.
_CONTRACTIONS = """
abk,kcd->acbd: fp16 96 24
    a b=64 c=64 d=64 k=1024; a b=16 c=40 d=24 k=4096
kab,ckd->bacd: bf16 64 16
    a b=48 c=48 d=96 k=768; a b=128 c=8 d=32 k=128
aib,ic->acb: fp16 512 64
    a b=512 c=64 i=256; a b=96 c=384 i=384
abi,ic->abc: fp32 256 32
    a b=256 c=48 i=256; a b=120 c=200 i=200
iab,ci->cab: fp64 192 48
    a b=192 c=32 i=192; a b=64 c=256 i=256
aibj,jcid->abcd: fp16 56 24
    a b=56 c=56 d=56 i=56 j=56; a b=96 c=96 d=24 i=16 j=32
ijab,cdji->acdb: fp32 48 16
    a b=48 c=48 d=48 i=32 j=32; a b=20 c=60 d=60 i=20 j=60
abij,ijcd->abcd: fp64 40 16
    a b=40 c=40 d=40 i=40 j=40; a b=80 c=16 d=16 i=80 j=80
abci,idef->adbecf: bf16 24 8
    a b=16 c=16 d=16 e=24 f=32 i=32; a b=24 c=24 d=8 e=8 f=16 i=128
bhqk,bkhd->bqhd: bf16 16 2
    b h=12 q=512 k=512 d=64; b h=32 q=128 k=2048 d=128
bsd,hde->bhse: fp16 32 4
    b s=512 d=768 h=12 e=64; b s=200 d=1024 h=8 e=128
bhse,hed->bsd: bf16 32 4
    b s=512 d=1024 h=16 e=64; b s=64 d=4096 h=32 e=128
ecd,edf->ecf: bf16 32 8
    e c=256 d=1024 f=2048; e c=24 d=2048 f=1408
bikc,bjkc->bijc: fp16 4 1
    b i=256 j=256 k=256 c=32; b i=128 j=128 k=128 c=128
sia,sjb->ijab: fp16 512 64
    s i=128 j=128 a=32 b=32; s i=64 j=256 a=16 b=16
lpm,mqr->lpqr: fp64 512 128
    l p=4 m=512 q=4 r=512; l p=2 m=1024 q=2 r=256
lsr,ltr->st: fp32 1024 128
    l s=64 t=64 r=512; l s=256 t=256 r=96
"""
_NETWORK = re.compile(r"(.+): (\w+) ([0-9 ]+)((?:\n +.+)+)")


@dataclass(frozen=True)
class Entry:
    network: str
    problems: tuple[Problem, ...]
    """One layer in one direction, at each batch size."""


def entries() -> list[Entry]:
    """Networks take turns, so that a run that is cut short has seen them all."""
    turns = [
        (turn, Entry(network, tuple(ckprof.parse("\n".join(lines)))))
        for table, spell in (
            (_CONVOLUTIONS, _convolutions),
            (_LINEAR, _products),
            (_CONTRACTIONS, _contractions),
        )
        for network, dtype, batches, layers in _NETWORK.findall(table)
        for turn, lines in enumerate(spell(network, dtype, batches.split(), layers.split(";")))
    ]
    return [entry for _, entry in sorted(turns, key=lambda pair: pair[0])]


def _convolutions(
    network: str, dtype: str, batches: list[str], layers: list[str]
) -> Iterator[list[str]]:
    for layer in layers:
        ins, outs, size, window, *more = layer.split()
        given = {"g": "1", "s": "1", "d": "1"} | {word[0]: word[1:] for word in more}
        groups = int(ins if given["g"] == "d" else given["g"])
        taps = [int(count) for count in window.split("x")]
        # Patches have no padding, and other layers keep their size at stride 1.
        pads = [0 if str(n) == given["s"] else (n - 1) * int(given["d"]) // 2 for n in taps]
        options = (
            f"--dtype {dtype} --g {groups} --c {int(ins) // groups} --k {int(outs) // groups} "
            f"--input {size} --filter {window} --strides {given['s']} --dilations {given['d']} "
            f"--left-pads {'x'.join(map(str, pads))}"
        )
        yield from ([f"{op} {options} --n {batch}" for batch in batches] for op in _DIRECTIONS)


def _products(
    network: str, dtype: str, tokens: list[str], layers: list[str]
) -> Iterator[list[str]]:
    """A linear layer's forward product, and the two of its gradient."""
    for layer in layers:
        outs, ins = layer.strip().split("x")
        for product, counts in (
            ("--layout rcr --m {tokens} --n {outs} --k {ins}", tokens),
            ("--layout rrr --m {tokens} --n {ins} --k {outs}", tokens),
            ("--layout crr --m {outs} --n {ins} --k {tokens}", tokens[:1]),
        ):
            line = f"gemm --dtype {dtype} {product}"
            yield [line.format(tokens=count, outs=outs, ins=ins) for count in counts]


def _contractions(
    expression: str, dtype: str, lengths: list[str], shapes: list[str]
) -> Iterator[list[str]]:
    for shape in shapes:
        mode, others = shape.split(maxsplit=1)
        yield [f'contraction "{expression}" {mode}={n} {others} --dtype {dtype}' for n in lengths]
