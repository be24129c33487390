"""A vision model of the transformers library, run by its own forward pass. Needs the `deep` extra."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image
from threadpoolctl import ThreadpoolController

from fec_lib.errors import InputError
from fec_lib.scenes.features import layers
from fec_lib.scenes.features.checkpoints import CONFIG, PREPROCESSOR, Checkpoint, read_json
from fec_lib.scenes.photos.decoding import Photo, read_photo

_USUAL_SIDE = 224  # Pixels. Nearly every model takes photos of this size.
_MOST_TOKEN_PIXELS = 16  # A coarser model gives fewer tokens, rather than see photos far larger than it was taught on.
_MOST_GLOBAL_TOKENS = 8  # A class token and registers. More than these, and the tokens are no grid.
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # For a model that states none.
_SAFE = {"trust_remote_code": False, "local_files_only": True}
_thread_pools = cache(ThreadpoolController)


class Output(NamedTuple):
    """What a network makes of one photo, in float32."""

    grid: np.ndarray  # [rows, columns, width]
    overall: np.ndarray  # The class token, or else the grid's mean.
    layer_means: list[np.ndarray]  # The mean token after each layer, from the first.


class Network:
    """A pretrained model that turns a photo into a grid of tokens.

    Parameters
    ----------
    checkpoint : Checkpoint
    tokens_across : int
        Sets the side of the square into which photos are squeezed. A model of one fixed size keeps that size.
    eight_bit : bool
        See `layers.speed_up`. A GPU computes in float32 whatever this says.

    Examples
    --------
    >>> network = Network(find_checkpoint("dinov2"), tokens_across=12, eight_bit=False)  # doctest: +SKIP
    >>> network.tokens("photo.jpg").grid.shape  # doctest: +SKIP
    (12, 12, 384)
    """

    def __init__(self, checkpoint: Checkpoint, tokens_across: int, eight_bit: bool) -> None:
        self._device = best_device()
        self._autocast = self._device == "cpu" and layers.has_bfloat16()
        # In bfloat16, plain products are twice as fast as torch's fused attention.
        self._model = _load(checkpoint, plain_attention=self._autocast).to(self._device)
        self._mean, self._std, self._channels = _normalisation(checkpoint.folder)
        takes = inspect.signature(self._model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in takes else {}
        if self._device == "cpu":
            layers.speed_up(self._model, eight_bit)
        try:
            self.side = self._side_for(tokens_across)
        except MemoryError:
            raise
        except Exception as error:  # Each kind of model fails in its own way.
            raise InputError(f"{checkpoint.name} is not a vision backbone: {_first_sentence(error)}") from error

    def tokens(self, photo: Photo) -> Output:
        """Squeeze the whole photo into a square, and run the model.

        A photo runs alone on one core, which is as fast as a batch and makes its tokens independent of the others.
        """
        square = read_photo(photo, self.side).resize((self.side, self.side), Image.Resampling.BICUBIC)
        return self._run((np.asarray(square)[..., self._channels] - self._mean) / self._std)

    def _run(self, pixels: np.ndarray) -> Output:
        batch = torch.from_numpy(np.ascontiguousarray(pixels)).permute(2, 0, 1)[None].to(self._device)
        # Torch may have been imported after `spread` set its limits, and resets them on a thread's first use.
        torch.get_num_threads()
        one_core = _thread_pools().limit(limits=1, user_api="openmp")
        with one_core, torch.inference_mode(), torch.autocast("cpu", enabled=self._autocast):
            output = self._model(pixel_values=batch, output_hidden_states=True, **self._options)
            # A transformer's layer gives [1, tokens, width], and a convolution [1, width, rows, columns].
            means = [layer.float().mean(1 if layer.ndim == 3 else (2, 3)) for layer in output.hidden_states or ()]
            last, *layer_means = (tensor[0].float().cpu().numpy() for tensor in (output.last_hidden_state, *means))
        return Output(*_as_grid(last), layer_means)

    def _side_for(self, tokens_across: int) -> int:
        """Find out by trying how many pixels a token covers, and which sizes the model takes."""
        own_side = getattr(self._model.config, "image_size", _USUAL_SIDE)
        try:
            token_pixels = round(_USUAL_SIDE / len(self._run(_noise(_USUAL_SIDE)).grid))
            side = tokens_across * min(token_pixels, _MOST_TOKEN_PIXELS)
            grid = self._run(_noise(side)).grid
        except ValueError, RuntimeError:
            side = own_side if isinstance(own_side, int) else own_side[0]
            grid = self._run(_noise(side)).grid
        if not np.allclose(grid, self._run(_noise(side)).grid, atol=0.01 * np.abs(grid).max()):
            raise ValueError("it gives other tokens each time, as a model does that hides or shuffles patches")
        return side


def best_device() -> str:
    """A GPU where torch sees one, and otherwise "cpu"."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def vision_config(folder: Path, name: str) -> Any:
    """The configuration in a model's folder, if it is that of a model that the library has and that takes photos.

    Parameters
    ----------
    folder : Path
    name : str
        What an error calls the model.

    Examples
    --------
    >>> vision_config(find_checkpoint("dinov2").folder, "dinov2").hidden_size  # doctest: +SKIP
    384
    """
    kind = read_json(folder / CONFIG).get("model_type")
    if "auto_map" in read_json(folder / CONFIG) and kind not in transformers.CONFIG_MAPPING:
        raise InputError(f"{name} needs code of its own, which is never run; choose a model that transformers has")
    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(folder, **_SAFE)
        known = type(config) in transformers.MODEL_MAPPING and not getattr(config, "is_encoder_decoder", False)
        takes = inspect.signature(transformers.MODEL_MAPPING[type(config)].forward).parameters if known else {}
    if "pixel_values" not in takes:
        raise InputError(f"{name} is not a vision backbone: a {kind} model does not turn a photo into a grid of tokens")
    return config


def _load(checkpoint: Checkpoint, plain_attention: bool) -> Any:
    config = vision_config(checkpoint.folder, checkpoint.name)
    with _loading(checkpoint.name):
        model, report = transformers.AutoModel.from_pretrained(
            checkpoint.folder,
            config=config,
            use_safetensors=True,
            output_loading_info=True,
            # Always given, since a configuration could name an implementation that is downloaded.
            attn_implementation="eager" if plain_attention or not _has_fused_attention(config) else "sdpa",
            **_SAFE,
        )
    # The library fills missing weights with random numbers. Nothing here reads a pooler or a mask token.
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key and "mask_token" not in key)
    if missing:
        raise InputError(f"{checkpoint.name} lacks {len(missing)} of its weights, such as {missing[0]}")
    model = getattr(model, "vision_model", model)  # CLIP and its kind also hold a text model.
    return model.float().eval().requires_grad_(False)


def _has_fused_attention(config: Any) -> bool:
    return getattr(transformers.MODEL_MAPPING[type(config)], "_supports_sdpa", False)


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """No progress bars or reports from the library, and one line if it fails."""
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # Damaged files, unknown kinds of model and missing packages share no base.
        raise InputError(f"{name} cannot be loaded: {_first_sentence(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _normalisation(folder: Path) -> tuple[np.ndarray, np.ndarray, slice]:
    """What to subtract from 8-bit pixels, what to divide them by, and the order of their channels."""
    about = read_json(folder / PREPROCESSOR)
    mean, std = about.get("image_mean") or _IMAGENET_MEAN, about.get("image_std") or _IMAGENET_STD
    blue_first = about.get("do_flip_channel_order", False)  # MobileViT, which is not normalised either.
    if not about.get("do_normalize", not blue_first):
        mean, std = 0, 1
    white = np.float32(1 / about.get("rescale_factor", 1 / 255) if about.get("do_rescale", True) else 1)
    channels = slice(None, None, -1 if blue_first else 1)
    return np.array(mean, np.float32) * white, np.array(std, np.float32) * white, channels


def _as_grid(output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A convolutional model gives [width, rows, columns]. A transformer gives its global tokens, then a square."""
    if output.ndim == 3:
        grid = np.ascontiguousarray(output.transpose(1, 2, 0))
        return grid, grid.mean((0, 1))
    across = math.isqrt(len(output))
    n_global = len(output) - across**2
    if output.ndim != 2 or n_global > _MOST_GLOBAL_TOKENS:
        raise ValueError(f"its output, of shape {output.shape}, is no grid of tokens")
    grid = output[n_global:].reshape(across, across, -1)
    return grid, output[0].copy() if n_global else grid.mean((0, 1))


def _noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((side, side, 3), np.float32)


def _first_sentence(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0]
