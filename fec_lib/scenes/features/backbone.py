"""Tokens of DINOv2-small (Oquab et al. 2023), the pretrained alternative to HOG cells. Needs the `deep` extra.

The forward pass is written out: transformers takes seconds to import, and its model cannot keep float32 sums
between 16-bit products. A test checks the two against each other.
"""

import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from threadpoolctl import ThreadpoolController

from fec_lib.errors import InputError
from fec_lib.scenes.features.integer_product import Columns, Rows, products
from fec_lib.scenes.photos.decoding import Photo, read_photo

if TYPE_CHECKING:
    from torch import Tensor

MODEL = "facebook/dinov2-small"
WIDTH = 384
_TOKEN_PIXELS, _LAYERS, _HEADS, _TRAINED_SIDE = 14, 12, 6, 37
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
_loading = threading.Lock()
_thread_pools = cache(ThreadpoolController)


def photo_tokens(photo: Photo, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Patch tokens, float16 [side, side, 384], and the global token, float32 [384].

    The photo is squeezed whole into a square and runs alone on one core, which is as fast as a batch and makes
    its tokens independent of the other photos.
    """
    size = side * _TOKEN_PIXELS
    pixels = np.asarray(read_photo(photo, size).resize((size, size), Image.Resampling.BICUBIC))
    squares = ((pixels - _MEAN) / _STD).reshape(side, _TOKEN_PIXELS, side, _TOKEN_PIXELS, 3).transpose(0, 2, 4, 1, 3)
    with _loading:
        weights, positions = _weights(), _positions(side)
    # Torch may have been imported after `spread` set its limits, and resets them on a thread's first use.
    import torch

    torch.get_num_threads()
    with _thread_pools().limit(limits=1, user_api="openmp"):
        found = _forward(squares.reshape(side * side, -1), weights, positions)
    return found[1:].reshape(side, side, WIDTH).astype(np.float16), found[0].copy()


@cache
def weights_folder() -> Path:
    """Where the weights are, after downloading them if need be, or one line that says what to do."""
    if not all(map(find_spec, ("torch", "huggingface_hub", "safetensors"))):
        raise InputError("features 'dinov2' need the deep extra: in the checkout, run pip install '.[deep]'")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        file = try_to_load_from_cache(MODEL, "model.safetensors")
        return Path(file if isinstance(file, str) else hf_hub_download(MODEL, "model.safetensors")).parent
    except Exception as error:  # the hub's errors and its HTTP client's share no base
        remedy = f"run `hf download {MODEL}` once with a connection, or set HF_HOME to a folder that has them"
        raise InputError(f"the weights of {MODEL} could not be downloaded: {remedy}") from error


@cache
def _weights() -> dict[str, "Tensor"]:
    file = weights_folder() / "model.safetensors"  # first, since it explains a missing extra
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(file)
    except SafetensorError as error:
        raise InputError(f"{file} is damaged: run `hf download {MODEL} --force-download`") from error


@cache
def _linear(name: str) -> Callable[["Tensor"], "Tensor"]:
    """A layer in 16 bits: bfloat16 where the processor multiplies it, and otherwise integers."""
    import torch

    weight, bias = _weights()[f"{name}.weight"], _weights()[f"{name}.bias"]
    if torch.cpu._is_avx512_bf16_supported():
        weight, bias = weight.bfloat16(), bias.bfloat16()
        return lambda x: torch.nn.functional.linear(x.bfloat16(), weight, bias)
    columns = Columns.of(weight.numpy())
    return lambda x: torch.from_numpy(products(Rows.of(x.numpy()), columns)).add_(bias)


@cache
def _positions(side: int) -> "Tensor":
    """What each token starts from: its place, plus the class token or the projection's bias."""
    import torch

    weights = _weights()
    trained = weights["embeddings.position_embeddings"][0]
    grid = trained[1:].T.reshape(1, WIDTH, _TRAINED_SIDE, _TRAINED_SIDE)
    places = torch.nn.functional.interpolate(grid, (side, side), mode="bicubic").reshape(WIDTH, -1).T
    bias = weights["embeddings.patch_embeddings.projection.bias"]
    return torch.cat([trained[:1] + weights["embeddings.cls_token"][0], places + bias])


def _forward(squares: np.ndarray, weights: dict[str, "Tensor"], positions: "Tensor") -> np.ndarray:
    import torch
    from torch.nn import functional

    def norm(x: "Tensor", name: str) -> "Tensor":
        return functional.layer_norm(x, (WIDTH,), weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6)

    x = positions.clone()
    x[1:] += torch.from_numpy(squares) @ weights["embeddings.patch_embeddings.projection.weight"].flatten(1).T
    for layer in (f"encoder.layer.{i}" for i in range(_LAYERS)):
        normed = norm(x, f"{layer}.norm1")
        query, key, value = (
            _linear(f"{layer}.attention.attention.{role}")(normed).view(len(x), _HEADS, -1).transpose(0, 1)
            for role in ("query", "key", "value")
        )
        attention = (query * (WIDTH // _HEADS) ** -0.5 @ key.mT).softmax(-1)
        mixed = (attention @ value).transpose(0, 1).reshape(-1, WIDTH)
        x.addcmul_(_linear(f"{layer}.attention.output.dense")(mixed), weights[f"{layer}.layer_scale1.lambda1"])
        hidden = functional.gelu(_linear(f"{layer}.mlp.fc1")(norm(x, f"{layer}.norm2")))
        x.addcmul_(_linear(f"{layer}.mlp.fc2")(hidden), weights[f"{layer}.layer_scale2.lambda1"])
    return norm(x, "layernorm").numpy()
