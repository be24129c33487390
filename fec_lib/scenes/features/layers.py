"""Faster linear layers, for any torch model on a CPU. Nearly all of a transformer's arithmetic is in them."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch

from fec_lib.compiled import compiled_fast
from fec_lib.scenes.features.integer_product import multiplier

Layer = Callable[[torch.Tensor], torch.Tensor]

_INPUT_LEVELS = 255
_WEIGHT_LEVELS = 63  # On each side of 0. Older processors add two products in 16 bits, which 127 would overflow.
_TINY = 1e-30  # The range given to a constant row, so that nothing is divided by 0.


def has_bfloat16() -> bool:
    """Whether this processor multiplies 16-bit floats itself, rather than by converting them."""
    return torch.cpu._is_avx512_bf16_supported()


def speed_up(model: torch.nn.Module, eight_bit: bool) -> None:
    """Make the model's linear layers multiply in 16 bits, or in 8.

    Where `has_bfloat16`, the model must then run under `torch.autocast`.

    Parameters
    ----------
    model : torch.nn.Module
        In float32 on the CPU, and only for inference. It is changed in place.
    eight_bit : bool
        Twice as fast again, with errors of about 1% in each layer. A processor that cannot do it gets 16 bits.

    Examples
    --------
    >>> layer, x = torch.nn.Linear(64, 8).requires_grad_(False), torch.ones(5, 64)
    >>> exact = layer(x)
    >>> speed_up(layer, eight_bit=True)
    >>> with torch.autocast("cpu", enabled=has_bfloat16()):
    ...     bool((layer(x) - exact).abs().max() < 0.1)
    True
    """
    for layer in model.modules():
        is_linear = type(layer) is torch.nn.Linear  # A subclass may do more than multiply.
        if is_linear and eight_bit and _has_int8():
            layer.forward = _on_any_shape(_in_8_bits(layer.weight, _bias(layer)))
        elif is_linear and not has_bfloat16():
            layer.forward = _on_any_shape(_in_16_bits(layer.weight, _bias(layer)))
        elif is_linear:
            layer.bfloat16()  # Once, where autocast would convert the weights for every photo.


def _bias(layer: torch.nn.Linear) -> torch.Tensor:
    return torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach()


def _on_any_shape(layer: Layer) -> Layer:
    """A layer for matrices of float32, extended to whatever a model passes."""

    def forward(x: torch.Tensor) -> torch.Tensor:
        rows = x.reshape(-1, x.shape[-1]).float().contiguous()
        return layer(rows).view(*x.shape[:-1], -1)

    return forward


def _in_16_bits(weight: torch.Tensor, bias: torch.Tensor) -> Layer:
    multiply = multiplier(weight.detach().numpy())
    return lambda rows: torch.from_numpy(multiply(rows.numpy())).add_(bias)


def _in_8_bits(weight: torch.Tensor, bias: torch.Tensor) -> Layer:
    """Each token gets its own scale. Torch's dynamic quantisation has one for all, which a few huge tokens spoil."""
    weight_steps = weight.detach().abs().amax(1).clamp(min=_TINY) / _WEIGHT_LEVELS
    levels = (weight.detach() / weight_steps[:, None]).round().to(torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(levels, None)
    zero_points = torch.zeros(len(weight), dtype=torch.int64)
    weight_sums, biases = (levels.sum(1) * weight_steps).numpy(), bias.numpy()

    def forward(rows: torch.Tensor) -> torch.Tensor:
        lows, highs = rows.amin(1).numpy(), rows.amax(1).numpy()
        row_levels, steps = _to_levels(rows.numpy(), lows, highs)
        inputs = torch.from_numpy(row_levels), 1.0, 0  # With their scale and zero point.
        weights = packed, weight_steps, zero_points, None  # With their scales, zero points and bias.
        as_floats: tuple = 1.0, 0, torch.float32, "none", [], ""  # The output, unscaled and with no activation.
        products = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, *as_floats)
        _from_levels(products.numpy(), lows, steps, weight_sums, biases)
        return products

    return forward


@cache
def _has_int8() -> bool:
    """Whether this build of torch has oneDNN's 8-bit product, and it gives the right answer here."""
    weight, rows = torch.ones(16, 32), torch.arange(64.0).reshape(2, 32)
    try:
        return torch.allclose(_in_8_bits(weight, torch.zeros(16))(rows), rows.sum(1, keepdim=True), rtol=0.01)
    except AttributeError, RuntimeError:
        return False


@compiled_fast
def _to_levels(rows: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes, and a step for each row, such that a value is about `low + step * byte`."""
    levels = np.empty(rows.shape, np.uint8)
    steps = np.maximum(highs - lows, np.float32(_TINY)) / np.float32(_INPUT_LEVELS)
    for i in range(len(rows)):
        low, scale = lows[i], np.float32(1) / steps[i]
        for j in range(rows.shape[1]):
            levels[i, j] = np.int32((rows[i, j] - low) * scale + np.float32(0.5))
    return levels, steps


@compiled_fast
def _from_levels(
    products: np.ndarray, lows: np.ndarray, steps: np.ndarray, weight_sums: np.ndarray, biases: np.ndarray
) -> None:
    """Turn the products of `_to_levels`' bytes into the layer's output, in place."""
    for i in range(len(products)):
        low, step = lows[i], steps[i]
        for j in range(products.shape[1]):
            products[i, j] = products[i, j] * step + low * weight_sums[j] + biases[j]
