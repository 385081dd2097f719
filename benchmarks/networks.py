"""The problems behind the shipped rankers: layers of well-known networks.

A network that is marked with a star is held out of training, and is used to judge the rankers. A
layer comes at several batch sizes, which share their binaries, so only the first is compiled.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import ckprof
from ckprof.registry.core.problem import Problem

# Network, type and any layout, batch sizes, and layers as: channels in and out, input, filter, then
# the groups (g; gd is depthwise), the stride (s) and the dilation (d) where they are not 1.
_CONVOLUTIONS = """
ResNet-18: fp16 256 128 48 16 6 1
    64 64 56x56 3; 64 128 56x56 3 s2; 256 256 14x14 3; 256 512 14x14 1 s2
ResNet-152: bf16 256 96 40 16 4 1
    256 64 56x56 1; 128 512 28x28 1; 1024 512 14x14 1; 512 2048 7x7 1
VGG-16: fp16 64 24 8 4 2 1
    3 64 224x224 3; 64 128 112x112 3; 256 512 28x28 3; 512 512 14x14 3
*DenseNet-121: fp16 128 32 8 1
    128 32 56x56 3; 352 128 28x28 1; 128 32 14x14 3; 928 128 7x7 1
Inception-v3: fp16 192 96 32 12 4 1
    32 64 147x147 3; 48 64 35x35 5; 160 160 17x17 1x7; 384 384 8x8 3x1
*YOLOv8-L: fp16 16 4 1
    64 128 320x320 3 s2; 128 128 80x80 3; 1024 256 80x80 1; 256 256 20x20 3
Mask R-CNN: fp16 16 8 4 2 1
    256 256 200x336 3; 512 256 100x168 1; 256 256 25x42 3; 256 12 100x168 1
U-Net: bf16 16 8 4 2 1
    64 64 512x512 3; 256 128 256x256 3; 1024 512 64x64 3; 1024 1024 32x32 3
*SDXL: bf16 4 2 1
    320 320 128x128 3; 960 640 64x64 3; 640 640 64x64 3 s2; 2560 1280 32x32 1
PSPNet: fp16 32 16 6 2 1
    256 256 60x60 3 d2; 512 512 60x60 3 d4; 2048 512 60x60 1
Pix2pix: fp16 128 48 16 8 3 1
    64 128 128x128 4 s2; 256 512 32x32 4 s2; 512 512 8x8 4 s2
ESRGAN: fp16 64 32 12 4 2 1
    64 32 128x128 3; 160 32 128x128 3; 192 64 128x128 3
ViT-B: bf16 256 128 48 16 4 1
    3 768 224x224 16 s16
V-Net: fp16 8 4 2 1
    16 32 64x128x128 2 s2; 32 32 32x64x64 5; 128 128 8x16x16 5
R(2+1)D: bf16 32 12 4 2 1
    64 144 16x56x56 1x3x3; 144 64 16x56x56 3x1x1; 256 576 4x14x14 1x3x3
Whisper: fp16 64 24 8 3 1
    128 1280 3000 3; 1280 1280 3000 3 s2
HiFi-GAN: fp16 64 32 12 4 1
    256 256 2048 7 d3; 64 64 32768 11 d5; 128 256 4096 41 g16 s2
ResNeXt-101: fp16 256 96 32 12 4 1
    256 256 56x56 3 g32; 512 512 56x56 3 g32 s2; 512 512 28x28 3 g32; 1024 1024 14x14 3 g32;
    2048 2048 7x7 3 g32
*SENet-154: bf16 64 16 2
    128 256 56x56 3 g64; 256 512 28x28 3 g64; 512 1024 28x28 3 g64 s2; 1024 2048 7x7 3 g64
RegNetX-400MF: fp16 512 192 64 24 8 1
    32 32 112x112 3 g2 s2; 64 64 28x28 3 g4; 160 160 14x14 3 g10; 384 384 7x7 3 g24
*RegNetY-800MF: bf16 256 32 4
    64 64 56x56 3 g4; 320 320 28x28 3 g20 s2; 768 768 7x7 3 g48
RegNetX-4GF: fp16 256 96 32 12 4 1
    80 80 56x56 3 g2; 240 240 28x28 3 g6; 560 560 28x28 3 g14 s2
RegNetY-16GF: bf16 128 64 24 8 3 1
    224 224 56x56 3 g2; 448 448 56x56 3 g4 s2; 1232 1232 14x14 3 g11
DPN-92: fp16 256 128 48 16 4 1
    96 96 56x56 3 g32; 192 192 28x28 3 g32; 384 384 14x14 3 g32; 768 768 14x14 3 g32 s2
ShuffleNet-g8: fp16 512 192 64 24 8 1
    384 96 28x28 1 g8; 192 768 14x14 1 g8; 192 192 14x14 3 gd
MobileNetV1: fp16 256 128 48 16 4 1
    32 32 112x112 3 gd; 128 128 56x56 3 gd s2; 512 512 14x14 3 gd; 1024 1024 7x7 3 gd
*MobileNetV3: bf16 256 32 1
    72 72 56x56 5 gd s2; 120 120 28x28 5 gd; 200 200 14x14 3 gd; 960 960 7x7 5 gd; 24 72 56x56 1
EfficientNet-B4: fp16 128 64 24 8 3 1
    144 144 190x190 3 gd s2; 336 336 48x48 5 gd; 1632 1632 12x12 5 gd; 160 960 24x24 1
ConvNeXt-L: bf16 256 96 32 12 4 1
    192 192 56x56 7 gd; 768 768 14x14 7 gd; 1536 1536 7x7 7 gd; 384 768 28x28 2 s2
*Xception: fp16 32 8 1
    128 128 147x147 3 gd; 728 728 19x19 3 gd; 1536 1536 33x33 3 gd d2
ConvMixer: fp16 128 64 24 8 3 1
    1024 1024 16x16 9 gd; 768 768 32x32 7 gd
CSN-152: fp16 32 12 4 2 1
    64 64 32x56x56 3 gd; 256 256 8x14x14 3 gd
Conformer: bf16 128 48 16 6 2 1
    512 512 750 31 gd; 512 1024 750 1
WideResNet-50: fp16/NGCHW 128 32 8 1
    128 128 56x56 3; 1024 512 14x14 1
SqueezeNet: bf16/NGCHW 256 64 8 1
    32 128 27x27 3; 384 64 13x13 1
ResNeXt-26: bf16/NGCHW 128 32 8 1
    256 256 28x28 3 g32
MnasNet: fp16/NGCHW 256 64 8 1
    240 240 28x28 5 gd s2; 576 576 14x14 3 gd
ResNet-34: fp16/NGCHW 128 32 8 1
    64 64 56x56 3; 128 256 28x28 3 s2; 512 512 7x7 3
ResNet-101: bf16/NGCHW 192 48 12 2
    64 256 56x56 1; 512 256 28x28 1; 512 2048 7x7 1
EfficientNet-B0: bf16/NGCHW 256 64 16 2
    16 96 112x112 1; 240 40 28x28 1; 96 96 112x112 3 gd s2; 1152 1152 7x7 5 gd
*ShuffleNetV2: fp16/NGCHW 256 32 4
    232 232 14x14 1; 176 176 28x28 3 gd
Wide ResNet-28: tf32/NGCHW 256 64 16 2
    160 160 32x32 3; 160 320 32x32 1
DenseNet-201: tf32/NGCHW 96 24 6 1
    128 32 28x28 3; 896 128 14x14 1
RegNetY-4GF: tf32/NGCHW 96 24 6 1
    192 192 28x28 3 g3
MobileNetV4: tf32/NGCHW 128 32 4
    192 192 28x28 3 gd
*HRNet-W48: tf32 32 8 1
    96 96 64x64 3
Darknet-53: tf32 64 16 2
    256 512 26x26 3; 256 128 52x52 1
EDSR: bf16 64 16 4 1
    64 64 96x96 3
GoogLeNet: bf16 128 32 8 1
    3 64 224x224 7 s2
MobileNetV2: fp16 256 64 8 1
    3 32 224x224 3 s2
AlexNet: fp16 256 64 8 1
    3 96 227x227 11 s4
YOLOv5-M: fp16 32 8 1
    3 48 640x640 5 s2
DCGAN: bf16 512 128 16
    3 64 64x64 4 s2
"""
_DIRECTIONS = ("grouped_conv_fwd", "grouped_conv_bwd_data", "grouped_conv_bwd_weight")

# Network, type, token counts, and linear layers as outputs x inputs.
_LINEAR = """
BERT-base: fp16 32768 8192 1536 384 128
    2304x768; 768x768; 3072x768; 768x3072
*ViT-L: bf16 12608 1576 197
    3072x1024; 4096x1024; 1024x4096; 1000x1024
GPT-2 XL: fp16 8192 1024 192 32 2
    4800x1600; 6400x1600; 1600x6400; 50304x1600
Llama-2 13B: fp16 2048 640 96 8
    15360x5120; 5120x5120; 27648x5120; 5120x13824
*Qwen2 7B: bf16 2048 256 16
    4608x3584; 3584x3584; 37888x3584; 3584x18944
Gemma 2B: bf16 4096 1024 160 24 1
    2560x2048; 32768x2048; 2048x16384
Phi-3 mini: bf16 3000 512 64 4
    9216x3072; 16384x3072; 3072x8192; 32064x3072
DeepSeek-V3: bf16 4096 768 128 16
    1536x7168; 24576x1536; 576x7168; 7168x2048; 256x7168
*T5-small: fp16 32768 2048 64
    512x512; 2048x512; 512x2048
Swin-T: fp16 200704 25088 3136
    288x96; 96x384; 768x192
DiT-XL: bf16 16384 4096 1024 256
    3456x1152; 4608x1152; 1152x4608
DLRM: fp16 65536 8192 2048 128
    256x512; 1024x480; 128x256
Mixtral: bf16 2560 384 48 1
    6144x4096; 14336x4096; 4096x14336; 8x4096
*Whisper-medium: fp16 12000 1500 5
    1024x1024; 5120x1280; 51865x1024
Falcon 7B: fp16 1800 300 12
    4672x4544; 18176x4544; 4544x18176
MiniLM: fp16 20000 2500 320 40
    1152x384; 1536x384; 384x1536; 30522x384
GraphSAGE: fp32 100000 8000 512
    256x602; 256x256; 41x256
NeRF: fp32 65536 4096 256
    256x64; 128x288; 1024x1024
GPT-2: tf32 8192 1024 64
    2304x768; 768x3072; 512x512
OPT 1.3B: int8 4096 256 16
    6144x2048; 2048x8192; 768x768
Mistral 7B: fp8 4096 512 64 4
    6144x4096; 4096x14336; 1024x2048
"""
# Network, mask, batch sizes, and layers as: heads of queries and of keys, head size, queries and
# keys. A layer with one query decodes, and has no backward pass.
_ATTENTION = """
DeiT-S: none 512 128 32 4
    6/6 64 197 197; 6/6 64 577 577
*CLIP-L: none 256 32 4
    16/16 64 257 257
SDXL: none 16 4 2 1
    10/10 64 4096 4096; 20/20 64 1024 1024; 20/20 64 1024 77
SwinV2: none 2048 256 32
    8/8 32 64 64; 4/4 32 256 256
PixArt: none 16 4 1
    16/16 72 1024 1024; 16/16 72 4096 300
Wan: none 4 2 1
    12/12 128 8192 8192; 12/12 128 8192 512; 40/40 128 900 900
Whisper-small: none 64 16 4 1
    12/12 64 1500 1500; 12/12 64 1 1500; 12/12 64 1 200
Pythia: causal 32 8 2 1
    16/16 64 2048 2048; 16/16 64 320 320; 8/8 256 2048 2048
Llama-2 13B: causal 16 4 2 1
    40/40 128 2048 2048; 40/40 128 160 160; 40/40 128 600 600
Qwen3 32B: causal 8 2 1
    64/8 128 4096 4096; 64/8 128 512 512; 8/1 128 6000 6000
*Mistral Small: causal 8 2 1
    48/8 128 1200 1200; 12/2 128 3500 3500
*SmolLM: causal 64 8 1
    9/3 64 1000 1000
Qwen3 32B decoding: none 128 32 8 2 1
    64/8 128 1 400; 64/8 128 1 5000; 8/1 128 1 30000
Llama-2 13B decoding: none 64 16 4 1
    40/40 128 1 1500; 40/40 128 1 250
Llama-3.2 1B decoding: none 128 32 8 2 1
    32/8 64 1 600; 32/8 64 1 9000
*Mistral Small decoding: none 64 8 1
    48/8 128 1 900; 12/2 128 1 12000
RoBERTa: boolean 128 32 8 1
    16/16 64 512 512; 16/16 64 128 128
*MiniLM: boolean 256 32 2
    12/12 32 256 256
OLMo: boolean 16 4 1
    16/16 128 1800 1800; 16/16 128 400 400
T5-base: added 64 16 4 1
    12/12 64 512 512
"""
_MASKS = {
    "none": "",
    "causal": "--mask causal",
    "boolean": "--bias boolean --bias-per batch",
    "added": "--bias added --bias-per head",
}
# Expression, type, lengths of the first mode that is listed, and the lengths of the others.
_CONTRACTIONS = """
abk,kcd->acbd: fp16 96 24 4
    a b=64 c=64 d=64 k=1024; a b=16 c=40 d=24 k=4096; a b=200 c=12 d=128 k=96
*kab,ckd->bacd: bf16 64 16 4
    a b=48 c=48 d=96 k=768; a b=128 c=8 d=32 k=128
aib,ic->acb: fp16 512 64 8
    a b=512 c=64 i=256; a b=96 c=384 i=384; a b=49 c=1024 i=512
*abi,ic->abc: fp32 256 32 4
    a b=256 c=48 i=256; a b=120 c=200 i=200
iab,ci->cab: fp64 192 48 8
    a b=192 c=32 i=192; a b=64 c=256 i=256
aibj,jcid->abcd: fp16 56 24 8
    a b=56 c=56 d=56 i=56 j=56; a b=96 c=96 d=24 i=16 j=32
ijab,cdji->acdb: fp32 48 16 4
    a b=48 c=48 d=48 i=32 j=32; a b=20 c=60 d=60 i=20 j=60
*abij,ijcd->abcd: fp64 40 16 4
    a b=40 c=40 d=40 i=40 j=40; a b=80 c=16 d=16 i=80 j=80
abci,idef->adbecf: bf16 24 8 2
    a b=16 c=16 d=16 e=24 f=32 i=32; a b=24 c=24 d=8 e=8 f=16 i=128
bhqk,bkhd->bqhd: bf16 16 4 1
    b h=12 q=512 k=512 d=64; b h=32 q=128 k=2048 d=128; b h=6 q=197 k=197 d=64
*bsd,hde->bhse: fp16 32 8 1
    b s=512 d=768 h=12 e=64; b s=200 d=1024 h=8 e=128
bhse,hed->bsd: bf16 32 4 1
    b s=512 d=1024 h=16 e=64; b s=64 d=4096 h=32 e=128
*ecd,edf->ecf: bf16 32 8 2
    e c=256 d=1024 f=2048; e c=24 d=2048 f=1408
bikc,bjkc->bijc: fp16 4 2 1
    b i=256 j=256 k=256 c=32; b i=128 j=128 k=128 c=128
*sia,sjb->ijab: fp16 512 64 16
    s i=128 j=128 a=32 b=32; s i=64 j=256 a=16 b=16
lpm,mqr->lpqr: fp64 512 128 32
    l p=4 m=512 q=4 r=512; l p=2 m=1024 q=2 r=256
lsr,ltr->st: fp32 1024 128 16
    l s=64 t=64 r=512; l s=256 t=256 r=96
bqhd,bkhd->bhqk: fp16 16 4 1
    b h=16 q=512 k=512 d=64; b h=8 q=1024 k=77 d=40; b h=32 q=16 k=4096 d=128
bsd,df->bsf: bf16 64 8 1
    b s=128 d=1024 f=4096; b s=16 d=4096 f=1024; b s=1000 d=256 f=192
bsf,bsd->fd: fp16 64 8 1
    b s=512 d=768 f=3072; b s=2048 d=128 f=256; b s=196 d=384 f=1536
bchw,kc->bkhw: fp16 64 8 1
    b c=256 k=64 h=56 w=56; b c=512 k=2048 h=8 w=8; b c=96 k=576 h=14 w=14
*bnc,bmc->bnm: fp16 32 8 1
    b n=1024 m=1024 c=256; b n=100 m=4096 c=512
bcn,bdn->bcd: bf16 32 8 1
    b c=64 d=64 n=16384; b c=512 d=512 n=1024; b c=256 d=24 n=4096
gsec,gsm->egcm: bf16 16 4 1
    g s=1024 e=8 c=256 m=1024; g s=512 e=64 c=16 m=768
bhnd,bhne->bhde: fp16 32 8 1
    b h=8 n=4096 d=64 e=64; b h=16 n=256 d=128 e=256
bhde,bhnd->bnhe: bf16 32 8 1
    b h=8 n=2048 d=32 e=32; b h=12 n=512 d=128 e=128
*bkic,bkjc->bijc: bf16 4 2 1
    b i=192 j=192 k=192 c=64; b i=64 j=64 k=384 c=128
bixy,ioxy->boxy: fp32 64 16 4
    b i=64 o=64 x=16 y=16; b i=256 o=128 x=8 y=12
ijk,jr->irk: fp32 512 64 8
    i j=512 k=256 r=32; i j=128 k=1024 r=128; i j=1000 k=50 r=250
aik,bkj->abij: fp32 64 16 4
    a b=32 i=64 j=64 k=128; a b=8 i=256 j=16 k=1024
bmk,bnk->bmn: fp32 128 16 2
    b m=128 n=128 k=64; b m=1024 n=512 k=512; b m=32 n=2048 k=256
ikac,kjcb->ijab: fp64 32 16 4
    i j=16 k=16 a=96 b=96 c=96; i j=32 k=32 a=32 b=32 c=32
pqrs,sl->pqrl: fp64 64 16 2
    p q=64 r=64 s=64 l=64; p q=30 r=120 s=120 l=24
qij,qkl->ijkl: fp64 1024 256 32
    q i=16 j=96 k=16 l=96; q i=8 j=24 k=8 l=24
eij,ejk->eik: fp64 4096 256 16
    e i=32 j=32 k=32; e i=128 j=64 k=16; e i=96 j=256 k=160
bcn,mc->bnm: fp16 64 16 4 1
    b c=512 n=1024 m=512; b c=96 n=3136 m=288; b c=2048 n=64 m=1000
bkm,bnk->bmn: bf16 128 32 8 1
    b k=256 m=256 n=256; b k=4096 m=128 n=64; b k=64 m=1024 n=1024
"""
_SCATTER = (5**0.5 - 1) / 2
_NETWORK = re.compile(r"(\*?)(.+): (\S+) ([0-9 ]+)((?:\n +.+)+)")


@dataclass(frozen=True)
class Entry:
    network: str
    held_out: bool
    lines: tuple[str, ...]
    """One layer in one direction, at each batch size."""

    @property
    def problems(self) -> list[Problem]:
        return ckprof.parse("\n".join(self.lines))


def entries() -> list[Entry]:
    """All entries, ordered so that a run that is cut short still has a varied sample.

    Networks take turns, and every layer comes in one direction before any comes in a second.
    """
    places = []
    for table, spell in (
        (_CONVOLUTIONS, _convolutions),
        (_LINEAR, _products),
        (_ATTENTION, _attentions),
        (_CONTRACTIONS, _contractions),
    ):
        for first, (star, network, dtype, batches, text) in enumerate(_NETWORK.findall(table)):
            for index, layer in enumerate(layers := text.split(";")):
                directions = list(spell(network, dtype, batches.split(), layer))
                for turn in range(count := len(directions)):
                    lines = directions[(first + index + turn) % count]
                    # Only convolutions are slow to compile, so all others fit in their first turn.
                    place = (turn + (index + first * _SCATTER % 1) / len(layers)) / (
                        1 if spell is _convolutions else count
                    )
                    places.append((place, Entry(network, bool(star), tuple(lines))))
    return [entry for _, entry in sorted(places, key=lambda pair: pair[0])]


def _convolutions(network: str, dtype: str, batches: list[str], layer: str) -> Iterator[list[str]]:
    ins, outs, size, window, *more = layer.split()
    given = {"g": "1", "s": "1", "d": "1"} | {word[0]: word[1:] for word in more}
    groups = int(ins if given["g"] == "d" else given["g"])
    taps = [int(count) for count in window.split("x")]
    # Patches have no padding, and other layers keep their size at stride 1.
    pads = [0 if str(n) == given["s"] else (n - 1) * int(given["d"]) // 2 for n in taps]
    options = (
        f"--dtype {dtype.replace('/', ' --layout ')} "
        f"--g {groups} --c {int(ins) // groups} --k {int(outs) // groups} "
        f"--input {size} --filter {window} --strides {given['s']} --dilations {given['d']} "
        f"--left-pads {'x'.join(map(str, pads))}"
    )
    yield from ([f"{op} {options} --n {batch}" for batch in batches] for op in _DIRECTIONS)


def _products(network: str, dtype: str, tokens: list[str], layer: str) -> Iterator[list[str]]:
    """A linear layer's forward product, and the two of its gradient."""
    outs, ins = layer.strip().split("x")
    for product, counts in (
        ("--layout rcr --m {tokens} --n {outs} --k {ins}", tokens),
        ("--layout rrr --m {tokens} --n {ins} --k {outs}", tokens),
        ("--layout crr --m {outs} --n {ins} --k {tokens}", tokens[:2]),
    ):
        line = f"gemm --dtype {dtype} {product}"
        yield [line.format(tokens=count, outs=outs, ins=ins) for count in counts]


def _attentions(network: str, mask: str, batches: list[str], layer: str) -> Iterator[list[str]]:
    heads, key_heads, size, queries, keys = layer.replace("/", " ").split()
    options = (
        f"--dtype bf16 --h {heads} --h-k {key_heads} --d {size} --s {queries} --s-k {keys} "
        f"{_MASKS[mask]}"
    )
    for op in ("fmha_fwd",) if queries == "1" else ("fmha_fwd", "fmha_bwd"):
        yield [f"{op} --b {batch} {options}".strip() for batch in batches]


def _contractions(
    expression: str, dtype: str, lengths: list[str], shape: str
) -> Iterator[list[str]]:
    mode, others = shape.split(maxsplit=1)
    yield [f'contraction "{expression}" {mode}={n} {others} --dtype {dtype}' for n in lengths]
