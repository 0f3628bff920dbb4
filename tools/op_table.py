"""Writes the tables of docs/ops.md from what each driver accepts."""

import functools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import opencl
import vulkan
from cache import CHECKOUT, Unavailable
from outrigger import COMMAND

PAGE = CHECKOUT / "docs" / "ops.md"
GENERATED = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->\n)", re.S)
PROMPT_TOKENS = 64

# A probe's statements are separated by semicolons, and its last is the node asked about. @ makes a
# name the probe's own, # stands for the number of tokens, and ? for a type.
X = "@x = input f32 [256,#]"
PAIR = f"{X}; @z = input f32 [256,#]"
IMAGE = "@x = input f32 [16,16,32]"
MATMUL = f"@w = const ? [256,64]; {X}; @y = matmul @w @x"
EXPERTS = (
    "@w = const ? [256,64,4]; @x = input f32 [256,1,#]; @i = input i32 [2,#]; "
    "@y = matmul_id @w @x @i"
)
ATTENTION = (
    "@q = input f32 [256,#,4]; @k = state ? [256,256,2]; @v = state ? [256,256,2]; "
    "@m = input f16 [256,#]; @y = attention @q @k @v @m"
)
GATHER = "@t = const ? [256,64]; @i = input i32 [#]; @y = gather @t @i"
STRIDED_COPY = f"{X}; @p = permute @x [1,0]; @y = copy @p as f16"
EXACT_MATMUL = f"@w = input f32 [256,64]; {X}; @y = matmul @w @x precise=1 bits=32"
IOTA = f"{X}; @y = iota shape=[256,#] then where @x _"
SCATTER = f"{X}; @i = input i64 [#]; @c = state ? [256,256]; @y = copy @x into @c rows @i"
RECURRENCE = (
    "@k = input f32 [64,4,#]; @one = input f32 [1,4,#]; @each = input f32 [64,4]; "
    "@s = state f32 [16384]; @y, @s = recurrence @k @k @k"
)


def functions(names: str, operands: str = "@x") -> list[str]:
    return [f"{PAIR}; @y = {name} {operands}" for name in names.split()]


def kinds(probe: str, names: str) -> list[str]:
    return [f"{probe} kind={name}" for name in names.split()]


# ggml's ops, and the nodes that src/frontends/ggml makes of them.
OPS = {
    "MUL_MAT": [MATMUL],
    "MUL_MAT_ID": [EXPERTS],
    "FLASH_ATTN_EXT": [ATTENTION],
    "NORM RMS_NORM L2_NORM GROUP_NORM": kinds(f"{X}; @y = norm @x", "layer rms l2"),
    "SOFT_MAX": [f"{PAIR}; @y = softmax @x @z"],
    "ROPE ROPE_BACK": kinds(
        "@x = input f32 [64,4,#]; @p = input i32 [#]; @y = rope @x @p dims=64 ratio=0.75",
        "adjacent halves",
    ),
    "SUM SUM_ROWS MEAN COUNT_EQUAL": kinds(f"{X}; @y = reduce @x", "sum mean"),
    "ARGSORT TOP_K": [f"{X}; @y = argsort @x", f"{X}; @y = argsort @x descending=1 shape=[8,#]"],
    "ADD ADD1 SUB MUL DIV SQR": functions("add sub mul div", "@x @z"),
    "SCALE CLAMP LEAKY_RELU FILL REPEAT": functions("mul min max", "@x 2"),
    "SQRT LOG SIN COS UNARY": functions(
        "sqrt log sin cos neg abs sign step exp expm1 tanh sigmoid relu elu silu gelu gelu_erf "
        "gelu_quick softplus hardsigmoid hardswish floor ceil round trunc"
    ),
    "GLU": kinds(f"{PAIR}; @y = glu @x @z fn=silu", "plain limited shifted"),
    "ADD_ID": [f"{X}; {GATHER.replace('?', 'f32')} then add _ @x"],
    "CPY DUP CONT CONCAT PAD": [STRIDED_COPY],
    "GET_ROWS": [GATHER],
    "SET_ROWS": [SCATTER],
    "IM2COL IM2COL_3D": [f"{IMAGE}; @y = unfold @x width=3 height=3 as f16"],
    "CONV_2D CONV_3D": [f"@w = const f16 [3,3,32,32]; {IMAGE}; @y = conv @w @x width=3 height=3"],
    "CONV_2D_DW": [f"@w = const f16 [3,3,1,32]; {IMAGE}; @y = conv @w @x width=3 height=3"],
    "SSM_CONV": [
        "@x = input f32 [#,256]; @w = const f32 [4,256]; @s = input f32 [3,256]; "
        "@y = ssm_conv @x @w @s"
    ],
    "SSM_SCAN": [f"{RECURRENCE} @each @s @one kind=mamba"],
    "GATED_DELTA_NET": [f"{RECURRENCE} @one @s @one kind=delta"],
    "RWKV_WKV6 RWKV_WKV7 GATED_LINEAR_ATTN": [
        f"{RECURRENCE} @k @s {rest}"
        for rest in ("@each kind=rwkv6", "@k @k kind=rwkv7", "kind=gla")
    ],
    "POOL_1D POOL_2D": kinds(f"{IMAGE}; @y = pool @x width=2 height=2", "max mean mean_inside"),
    "UPSCALE": kinds(
        f"{IMAGE}; @y = resize @x shape=[32,32,32]", "nearest linear cubic antialiased"
    ),
    "CUMSUM": [f"{X}; @y = cumsum @x"],
    "SOLVE_TRI": ["@a = input f32 [64,64]; @b = input f32 [#,64]; @y = solve_tri @a @b"],
    "TRI DIAG_MASK_INF DIAG_MASK_ZERO ARANGE TIMESTEP_EMBEDDING": [IOTA],
    "ARGMAX": [IOTA, f"{X}; @y = reduce @x kind=max as i32"],
    "ACC SET DIAG ROLL WIN_PART WIN_UNPART ADD_REL_POS COL2IM_1D": [
        STRIDED_COPY,
        *functions("add", "@x @z"),
    ],
    "PAD_REFLECT_1D GET_REL_POS TOP_K_MASK": [IOTA, GATHER, SCATTER],
    "LIGHTNING_INDEXER OUT_PROD CONV_TRANSPOSE_1D CONV_TRANSPOSE_2D": [EXACT_MATMUL],
    "DSV4_HC_COMB": ["@x = input f32 [4,4,#]; @y = sinkhorn @x steps=39"],
    "DSV4_HC_PRE DSV4_HC_POST": functions("add mul", "@x @z"),
}

USES_OF_TYPES = {
    "Weights of MUL_MAT": MATMUL,
    "Weights of MUL_MAT_ID": EXPERTS,
    "Tables of GET_ROWS": GATHER,
    "Caches that FLASH_ATTN_EXT reads": ATTENTION,
    "Caches that SET_ROWS writes": SCATTER,
}


@dataclass(frozen=True)
class Driver:
    name: str
    device: str  # the one that answers for it
    settings: dict[str, str]


def outrigger(*words: str, text: str = "", settings: dict[str, str] | None = None) -> str:
    """None of the caller's own settings reaches it."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OUTRIGGER_", "RKNPU_"))}
    env |= {"OUTRIGGER_STRICT": "1"} | (settings or {})
    done = subprocess.run([COMMAND, *words], input=text, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise ValueError(done.stderr)
    return done.stdout


def drivers() -> list[Driver]:
    """A simulator runs its hardware's driver, and a clamp hides what this machine's GPU has."""
    smallest = {"OUTRIGGER_LIMITS": "minimum"}
    if cache := os.environ.get("OUTRIGGER_CACHE"):
        smallest["OUTRIGGER_CACHE"] = cache
    pinned = {
        "rknpu": {"RKNPU_DEVICE": "RK3588"},
        "vulkan": vulkan.lavapipe() | smallest,
        "opencl": opencl.pocl() | smallest | {"OUTRIGGER_CLBLAST": "off"},
    }
    no_gpus = dict.fromkeys(("OUTRIGGER_VULKAN_LIBRARY", "OUTRIGGER_OPENCL_LIBRARY"), "none.so")
    listed = json.loads(outrigger("devices", "--json", settings=no_gpus))["devices"]
    names = [each["name"] for each in listed if ":" not in each["name"]]
    return [
        Driver(name, f"{name}-sim" if f"{name}-sim" in names else name, pinned.get(name, {}))
        for name in names
        if not name.endswith("-sim")
    ]


def names_in_source(path: str, pattern: str) -> list[str]:
    return [name.upper() for name in re.findall(pattern, (CHECKOUT / path).read_text())]


def weight_types() -> list[str]:
    quantised = names_in_source("src/formats/unpack.h", r"DEFINE\((\w+),")
    return ["F32", "F16", "BF16", "F8_E4M3"] + sorted(
        quantised, key=lambda name: (name[0] != "Q", name)
    )


def check_every_op_has_a_probe() -> None:
    known = set(names_in_source("src/frontends/ggml/translate.c", r'\{"(\w+)", +rig_from'))
    if odd := known ^ set(" ".join(OPS).split()):
        raise ValueError(f"translate.c and the probes disagree about {', '.join(sorted(odd))}")


def graph_text(probes: Iterable[str]) -> str:
    kept = (probe if " into " in probe else f"{probe}; output @y" for probe in probes)
    named = (probe.replace("@", f"p{number}_") for number, probe in enumerate(kept))
    return "\n".join(named).replace("; ", "\n") + "\n"


def sized(probe: str) -> list[str]:
    return [probe.replace("#", str(tokens)) for tokens in (1, PROMPT_TOKENS)]


@functools.cache
def is_handed_back(probe: str) -> bool:
    """The importer leaves to the host what the IR cannot express."""
    try:
        outrigger("compile", "--device", "ref", "-", text=graph_text(sized(probe)))
    except ValueError as error:
        if "there is no encoder" in str(error):
            return True
        raise
    return False


def accepted(driver: Driver, probes: list[str]) -> set[str]:
    """They go in one graph, because a GPU takes seconds to open."""
    words = ("compile", "--device", driver.device, "-")
    plan = outrigger(*words, text=graph_text(probes), settings=driver.settings)
    places = dict(re.findall(r"^p(\d+)_y[ ,].*?# ([\w-]+):", plan, re.M))
    return {probe for number, probe in enumerate(probes) if places[str(number)] == driver.device}


def verdict(probes: list[str], taken: set[str]) -> str:
    if all(map(is_handed_back, probes)):
        return "host"
    for_one, for_many = ({sized(probe)[size] in taken for probe in probes} for size in (0, 1))
    if for_many == {True} and len(for_one) == 1:
        return "yes" if True in for_one else "prompts"
    return "some" if True in for_one | for_many else "-"


def table(
    heading: str, rows: dict[str, list[str]], answers: dict[str, set[str]], merges: bool
) -> str:
    """With `merges`, rows that have the same answers become one."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for label, probes in rows.items():
        cells = [verdict(probes, taken) for taken in answers.values()]
        groups.setdefault(("" if merges else label, *cells), []).extend(label.split())
    lines = [[heading, *(f"`{name}`" for name in answers)]]
    lines += [[", ".join(names), *cells[1:]] for cells, names in groups.items()]
    texts = [f"| {' | '.join(line)} |\n" for line in lines]
    return "".join([texts[0], "|---" * len(lines[0]) + "|\n", *texts[1:]])


def tables() -> str:
    check_every_op_has_a_probe()
    ops = {label: [each.replace("?", "f16") for each in row] for label, row in OPS.items()}
    uses = {
        title: {name: [probe.replace("?", name.lower())] for name in weight_types()}
        for title, probe in USES_OF_TYPES.items()
    }
    every = [probe for rows in (ops, *uses.values()) for row in rows.values() for probe in row]
    asked = sorted({each for probe in every if not is_handed_back(probe) for each in sized(probe)})
    answers = {driver.name: accepted(driver, asked) for driver in drivers()}
    parts = [f"## Ops\n\n{table('Op', ops, answers, merges=False)}", "## Types\n"]
    parts += [table(title, rows, answers, merges=True) for title, rows in uses.items()]
    return "\n" + "\n".join(parts) + "\n"


def current_page() -> str:
    return GENERATED.sub(lambda _: tables(), PAGE.read_text())


if __name__ == "__main__":
    try:
        PAGE.write_text(current_page())
    except (Unavailable, ValueError) as error:
        sys.exit(f"{PAGE.name} cannot be made: {error}")
