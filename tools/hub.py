"""Downloads files from huggingface.co, and reads safetensors without PyTorch."""

import hashlib
import json
import os
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cache import Unavailable, cache_dir, making


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str
    weights_sha256: str | None = None

    def file(self, name: str, sha256: str | None = None) -> Path:
        path = cache_dir() / "hub" / self.name / self.commit / name
        if not path.exists():
            endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
            with making(path) as partial:
                download(f"{endpoint}/{self.name}/resolve/{self.commit}/{name}", partial, sha256)
        return path

    def json(self, name: str) -> Any:
        return json.loads(self.file(name).read_text(encoding="utf-8"))

    def weights_file(self) -> Path:
        return self.file("model.safetensors", self.weights_sha256)

    def weights(self) -> dict[str, np.ndarray]:
        return read_safetensors(self.weights_file())


def download(url: str, path: Path, sha256: str | None) -> None:
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=300) as response, path.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0))
            label = url.rsplit("/", 1)[-1]
            with tqdm(desc=label, total=size, unit="B", unit_scale=True, disable=size < 1e7) as bar:
                while chunk := response.read(1 << 20):
                    digest.update(chunk)
                    bar.update(file.write(chunk))
    except (OSError, HTTPException) as error:
        raise Unavailable(f"cannot download {url}: {error}") from error
    if size and path.stat().st_size != size:
        raise Unavailable(f"the download of {url} was cut short")
    if sha256 and digest.hexdigest() != sha256:
        raise Unavailable(f"{url} has SHA-256 {digest.hexdigest()}, not {sha256}")


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Every float tensor in the file, as float32."""
    raw = np.memmap(path, mode="r")
    start = 8 + int(raw[:8].view("<u8")[0])
    tensors = {}
    for name, entry in json.loads(raw[8:start].tobytes()).items():
        if entry.get("dtype") not in ("F32", "F16", "BF16"):
            continue
        first, end = entry["data_offsets"]
        data = np.asarray(raw[start + first : start + end])
        if entry["dtype"] == "BF16":
            values = (data.view("<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = data.view("<f4" if entry["dtype"] == "F32" else "<f2").astype(np.float32)
        tensors[name] = values.reshape(entry["shape"])
    return tensors
