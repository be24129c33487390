"""Backbones. Most tests use tiny models with random weights, so that they need no download."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from skimage import data

from fec_lib import InputError, PartsClassifier
from fec_lib.parallel import spread
from fec_lib.scenes.features.backbone import all_tokens, photo_tokens, pinned
from fec_lib.scenes.recipes import SceneRecipe, scene_recipe

PHOTOS = [data.astronaut()[:300], data.coffee(), data.camera()]
TEXTURES = {"brick": data.brick(), "grass": data.grass()}
CROPS = [texture[at : at + 128, at : at + 128] for texture in TEXTURES.values() for at in range(0, 360, 45)]
LABELS = np.repeat(list(TEXTURES), 8)
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def recipe(features, **settings):
    return SceneRecipe("test", features=features if callable(features) else str(features), window_cells=2, **settings)


def block_statistics(pixels):
    blocks = pixels[:128, :128].reshape(8, 16, 8, 16, 3)
    return np.concatenate([blocks.mean((1, 3)), blocks.std((1, 3))], axis=2)


def test_a_function_gets_upright_rgb_and_can_be_the_features():
    seen = []
    tokens = photo_tokens(Image.fromarray(CROPS[0]), recipe(lambda pixels: seen.append(pixels) or pixels[::32, ::16]))
    assert (seen[0].shape, seen[0].dtype, tokens.grid.shape) == ((128, 128, 3), np.uint8, (4, 8, 3))
    model = PartsClassifier(features=block_statistics, parts_per_class=3).fit(CROPS[::2], LABELS[::2])
    assert model.score(CROPS[1::2], LABELS[1::2]) == 1


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda pixels: pixels.mean((0, 1)), r"not one of shape \(3,\)"),
        (lambda pixels: pixels[None], r"not one of shape \(1, 128, 128, 3\)"),
        (lambda pixels: None, "not None"),
        (lambda pixels: {"tokens": pixels}, "not a dict"),
        (lambda pixels: pixels * np.nan, "NaN"),
        (lambda pixels: pixels[:1], "window_cells is 2"),
        (lambda pixels: np.ones((4, 4, pixels[0, 0, 0])), "must not vary"),
    ],
)
def test_a_function_that_returns_the_wrong_thing_is_named(function, cause):
    with pytest.raises(InputError, match=cause):
        all_tokens(CROPS, recipe(function))


@pytest.mark.parametrize("name", ["sift", "", "/no/such/folder", "./typo"])
def test_what_names_no_model_is_refused_at_once(name):
    with pytest.raises(InputError, match="features must be hog, dinov2"):
        pinned(recipe(name))


def test_a_backbone_has_its_own_penalty_unless_one_is_given():
    assert scene_recipe("improved", features="dinov2", C=None).C == 4 != scene_recipe("improved", features="hog").C
    assert scene_recipe("improved", features="dinov2", C=1.25).C == 1.25


def test_without_the_extra_one_line_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"need the deep extra: .*\[deep\]'$"):
        pinned(recipe("dinov2"))


@pytest.fixture
def save(tmp_path):
    """Saves a model of some kind with random weights, and returns its folder."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

    def saved(kind, seed=0, max_shard_size="1GB", **settings):
        torch.manual_seed(seed)
        model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings))
        model.save_pretrained(tmp_path / kind, max_shard_size=max_shard_size)
        return tmp_path / kind

    return saved


def plain_output(folder, side, mean, std, **options):
    """The model's output for the first photo, as transformers gives it in float32."""
    import torch
    from transformers import AutoModel

    pixels = np.asarray(Image.fromarray(PHOTOS[0]).resize((side, side), Image.Resampling.BICUBIC)) / 255
    batch = torch.tensor((pixels - mean) / std).float().permute(2, 0, 1)[None]
    with torch.inference_mode():
        return AutoModel.from_pretrained(folder).eval()(batch, **options).last_hidden_state[0].numpy()


def unit(vector):
    return vector / np.linalg.norm(vector)


def errors(found, expected):
    return np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)


@pytest.mark.parametrize(
    ("eight_bit", "bfloat16", "tolerance"), [(False, True, 0.02), (False, False, 0.002), (True, False, 0.03)]
)
def test_a_transformer_gives_the_librarys_tokens(save, monkeypatch, eight_bit, bfloat16, tolerance):
    folder = save("vit", **SMALL, initializer_range=0.2)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    if not bfloat16:
        monkeypatch.setattr("fec_lib.scenes.features.layers.has_bfloat16", lambda: False)
    expected = plain_output(folder, 96, 0.5, 0.5, interpolate_pos_encoding=True)
    grid, overall, _ = photo_tokens(PHOTOS[0], recipe(folder, tokens_across=6, eight_bit=eight_bit))
    assert np.median(errors(grid, expected[1:].reshape(6, 6, 32))) < tolerance
    assert errors(overall, unit(expected[0])) < 2 * tolerance


def test_a_gpu_is_chosen_where_there_is_one_and_computes_in_float32(save, monkeypatch):
    from fec_lib.scenes.features import network

    folder = save("vit", **SMALL, initializer_range=0.2)
    with monkeypatch.context() as patch:
        patch.setattr("torch.cuda.is_available", lambda: True)
        assert network.best_device() == "cuda"
    monkeypatch.setattr(network, "best_device", lambda: "cpu:0")  # A stand-in that takes a GPU's path.
    expected = plain_output(folder, 96, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], interpolate_pos_encoding=True)
    overall = photo_tokens(PHOTOS[0], recipe(folder, tokens_across=6, eight_bit=True)).overall
    assert errors(overall, unit(expected[0])) < 1e-4


def test_inner_layers_follow_the_class_token_and_the_grids_mean(save):
    folder = save("vit", **SMALL | {"num_hidden_layers": 5})
    plain, full = (photo_tokens(PHOTOS[0], recipe(folder, inner_layers=flag)) for flag in (False, True))
    first, second, *inner = full.overall.reshape(-1, 32)
    assert np.array_equal(first, plain.overall) and errors(second, unit(plain.grid.mean((0, 1), "f"))) < 0.01
    assert np.linalg.norm(inner, axis=1) == pytest.approx([3 / np.sqrt(3)] * 3)  # Layers 2 to 4.


def test_a_convolutional_model_gives_its_last_map(save):
    folder = save("resnet", embedding_size=8, hidden_sizes=[8, 16, 16, 24], depths=[1, 1, 1, 1])
    expected = plain_output(folder, 128, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]).transpose(1, 2, 0)
    grid, overall, _ = photo_tokens(PHOTOS[0], recipe(folder, tokens_across=8))
    assert grid.shape == (4, 4, 24)
    assert errors(grid, expected).max() < 0.05 and errors(overall, unit(expected.mean((0, 1)))) < 0.05


@pytest.mark.parametrize(
    ("kind", "settings", "shape"),
    [
        ("clip", {"vision_config": SMALL | {"patch_size": 16}, "text_config": SMALL}, (8, 8, 32)),
        ("dinov2_with_registers", SMALL, (8, 8, 32)),
        ("swin", {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2]}, (8, 8, 16)),
        ("convnext", {"hidden_sizes": [8, 8, 8, 16], "depths": [1, 1, 1, 1]}, (4, 4, 16)),
        ("vit", SMALL | {"max_shard_size": "50KB"}, (8, 8, 32)),
    ],
)
def test_other_kinds_give_a_grid_that_does_not_depend_on_other_photos(save, kind, settings, shape):
    chosen = recipe(save(kind, **settings), tokens_across=8, eight_bit=True, inner_layers=True)
    together = spread(lambda photo: photo_tokens(photo, chosen), PHOTOS)
    assert together[1].grid.shape == shape and not np.array_equal(together[0].grid, together[1].grid)
    np.testing.assert_equal(photo_tokens(PHOTOS[1], chosen)[:2], together[1][:2])


@pytest.mark.parametrize(("kind", "cause"), [("bert", "a bert model does not"), ("vit_mae", "other tokens each time")])
def test_what_is_no_vision_backbone_is_refused(save, kind, cause):
    folder = save(kind, **SMALL, **({"vocab_size": 9} if kind == "bert" else {"mask_ratio": 0.0}))
    with pytest.raises(InputError, match=f"is not a vision backbone: .*{cause}"):
        photo_tokens(PHOTOS[0], recipe(folder))


def test_only_whole_safetensors_are_loaded_and_no_code_is_run(save):
    folder = save("vit", **SMALL)
    config, weights = json.loads((folder / "config.json").read_text()), folder / "model.safetensors"

    def refused(cause, **changes):
        (folder / "config.json").write_text(json.dumps(config | changes))
        with pytest.raises(InputError, match=cause) as caught:
            photo_tokens(PHOTOS[0], recipe(folder))
        assert "\n" not in str(caught.value)

    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    refused("needs code of its own", model_type="own", auto_map={"AutoConfig": "own.Config"})
    refused("lacks 16 of its weights", num_hidden_layers=2)
    weights.write_bytes(weights.read_bytes()[:1000])
    refused("cannot be loaded")
    weights.rename(folder / "pytorch_model.bin")
    refused(r"has no model\.safetensors")
    assert not (folder / "ran").exists()


def test_a_saved_model_pins_its_backbone(save, tmp_path, monkeypatch):
    save("vit", **SMALL)
    monkeypatch.chdir(tmp_path)
    model = PartsClassifier(features="vit", parts_per_class=3, settings={"tokens_across": 6}).fit(CROPS, LABELS)
    model.save(tmp_path / "model.npz")
    monkeypatch.chdir(tmp_path.parent)
    loaded = PartsClassifier.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.decision_function(CROPS), model.decision_function(CROPS))
    save("vit", seed=1, **SMALL)
    with pytest.raises(InputError, match="its files are not those of revision"):
        pinned(loaded.model_.encoder.recipe)


def downloaded(name, **settings):
    try:
        return pinned(recipe(name, **settings))
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.slow
def test_dinov2_agrees_with_float32_in_16_bits_and_in_8():
    chosen = downloaded("dinov2")
    expected = plain_output("facebook/dinov2-small", 168, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    for eight_bit, tolerance in ((False, 0.08), (True, 0.2)):
        grid, overall, _ = photo_tokens(PHOTOS[0], replace(chosen, eight_bit=eight_bit))
        assert np.median(errors(grid.reshape(-1, 384), expected[1:])) < tolerance
        assert errors(overall, unit(expected[0])) < tolerance


@pytest.mark.slow
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_a_model_from_the_hub_classifies_and_is_pinned(name, tmp_path):
    commit = downloaded(name).revision
    model = PartsClassifier(features=name, parts_per_class=3, settings={"tokens_across": 8})
    model.fit(CROPS[::2], LABELS[::2]).save(tmp_path / "model.npz")
    loaded = PartsClassifier.load(tmp_path / "model.npz")
    assert len(commit) == 40 and loaded.model_.encoder.recipe.revision == commit
    assert loaded.score(CROPS[1::2], LABELS[1::2]) == 1


def test_without_a_connection_one_line_says_what_to_do(tmp_path):
    pytest.importorskip("transformers")
    code = "from fec_lib.scenes.features.checkpoints import find_checkpoint; find_checkpoint('dinov2')"
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    run = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert "InputError: the weights of facebook/dinov2-small could not be" in run.stderr.splitlines()[-1]
