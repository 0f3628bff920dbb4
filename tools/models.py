"""The models that the demo, the tests and the benchmarks use, made once and cached."""

import sys
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np

import convert_bert
import convert_gpt2
import convert_smol
import convert_whisper
import make_hybrid
from cache import CHECKOUT, cache_dir, making, quietly, say
from hub import Repository

SMOLLM2 = Repository(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
)
SMOLLM2_360M = Repository(
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "a10cc1512eabd3dde888204e902eca88bddb4951",
    "e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e",
)
GPT2 = Repository(
    "openai-community/gpt2",
    "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707",
)
SMOLVLM2 = Repository(
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
    "dcc8f4c00d30d70bb3028a1bfc373e1b1972e25919f8788183cae4ae72431ce2",
)
WHISPER = Repository(
    "openai/whisper-tiny",
    "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
)
MINILM = Repository(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
)
RESNET18 = Repository(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
)


def made(name: str, write: Callable[[Path], None]) -> Path:
    path = cache_dir() / "models" / name
    if not path.exists():
        say(f"Making {name}")
        with making(path) as partial:
            write(partial)
    return path


def generated(shape: str) -> Path:
    """A model with real shapes and random weights; the two scripts list the shapes."""
    maker = "make_hybrid.py" if shape in make_hybrid.SHAPES else "make_model.py"
    script = CHECKOUT / "tools" / maker
    return made(f"{shape}-F16.gguf", lambda path: quietly(sys.executable, script, shape, path))


def smollm2() -> Path:
    return made("SmolLM2-135M-Instruct-F16.gguf", lambda p: convert_smol.write_decoder(SMOLLM2, p))


def smollm2_360m() -> Path:
    name = "SmolLM2-360M-Instruct-F16.gguf"
    return made(name, lambda path: convert_smol.write_decoder(SMOLLM2_360M, path))


def gpt2() -> Path:
    return made("gpt2-F16.gguf", lambda path: convert_gpt2.write(GPT2, path))


def smolvlm2() -> tuple[Path, Path]:
    """The decoder, and the image encoder with its projector."""
    return (
        made("SmolVLM2-256M-F16.gguf", lambda path: convert_smol.write_decoder(SMOLVLM2, path)),
        made("SmolVLM2-256M-mmproj-F16.gguf", lambda p: convert_smol.write_vision(SMOLVLM2, p)),
    )


def minilm() -> Path:
    return made("all-MiniLM-L6-v2-F16.gguf", lambda path: convert_bert.write(MINILM, path))


def whisper() -> Path:
    return made("whisper-tiny.bin", lambda path: convert_whisper.write(WHISPER, path))


def quantised(model: Path, kind: str, host: Path) -> Path:
    """`model` is F16, and `host` is a folder of llama.cpp's programs."""
    if kind == "F16":
        return model
    # llama-quantize has a preset for MXFP4 only in experts.
    options, preset = (["--tensor-type", "blk=mxfp4"], "Q8_0") if kind == "MXFP4" else ([], kind)
    command: list[str | Path] = [host / "llama-quantize", *options, model]
    return made(model.name.replace("F16", kind), lambda path: quietly(*command, path, preset))


def write_even_importances(model: Path, path: Path) -> None:
    """An importance matrix that favours no column, which is right for random weights."""
    writer = gguf.GGUFWriter(path, "imatrix")
    writer.add_array("imatrix.datasets", ["none"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    for tensor in gguf.GGUFReader(model).tensors:
        writer.add_tensor(f"{tensor.name}.in_sum2", np.ones((1, tensor.shape[0]), np.float32))
        writer.add_tensor(f"{tensor.name}.counts", np.ones((1, 1), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def all_of_type(model: Path, kind: str, host: Path) -> Path:
    """As quantised(), but `kind` is a type that every matrix gets, where a preset mixes several."""
    if kind == "F16":
        return model
    types = ("--tensor-type", f"blk={kind.lower()}", "--token-embedding-type", kind.lower())
    command: list[str | Path] = [host / "llama-quantize", *types]
    if kind.startswith(("IQ1", "IQ2", "IQ3_XXS")):
        name = model.name.replace("F16", "imatrix")
        command += ["--imatrix", made(name, lambda path: write_even_importances(model, path))]
    name = model.name.replace("F16", f"all-{kind}")
    return made(name, lambda path: quietly(*command, model, path, "Q8_0"))
