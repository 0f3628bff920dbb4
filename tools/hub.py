"""Downloads files from huggingface.co, and reads safetensors without PyTorch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from httpx2 import HTTPError
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import XetDownloadError

from cache import Unavailable, cache_dir


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str
    weights_sha256: str | None = None

    def file(self, name: str, sha256: str | None = None) -> Path:
        try:
            found = hf_hub_download(
                self.name, name, revision=self.commit, cache_dir=cache_dir() / "hub", token=False
            )
        except (OSError, HTTPError, XetDownloadError) as error:
            raise Unavailable(f"cannot download {name} of {self.name}: {error}") from error
        path = Path(found)
        if sha256 and (digest := sha256_of(path)) != sha256:
            path.resolve().unlink()  # so that the next run downloads it again
            raise Unavailable(f"{name} of {self.name} has SHA-256 {digest}, not {sha256}")
        return path

    def json(self, name: str) -> Any:
        return json.loads(self.file(name).read_text(encoding="utf-8"))

    def weights_file(self) -> Path:
        return self.file("model.safetensors", self.weights_sha256)

    def weights(self) -> dict[str, np.ndarray]:
        return read_safetensors(self.weights_file())


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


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
