import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from skimage import data

from fec_lib import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.features import backbone

PHOTOS = [data.astronaut()[:300], data.coffee(), data.camera()]


@pytest.fixture
def weights():
    try:
        backbone.weights_folder()
    except InputError as error:
        pytest.skip(str(error))


def test_a_photo_does_not_depend_on_its_neighbours(weights):
    patches, overall = spread(lambda photo: backbone.photo_tokens(photo, 6), PHOTOS)[1]
    assert (patches.shape, patches.dtype, overall.shape, overall.dtype) == ((6, 6, 384), "f2", (384,), "f4")
    np.testing.assert_equal(backbone.photo_tokens(PHOTOS[1], 6), (patches, overall))


@pytest.mark.slow
@pytest.mark.parametrize("allow_bfloat16", [True, False])
def test_tokens_agree_with_transformers(weights, monkeypatch, request, allow_bfloat16):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    if not allow_bfloat16:
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        backbone._linear.cache_clear()
        request.addfinalizer(backbone._linear.cache_clear)
    pixels = np.asarray(Image.fromarray(PHOTOS[0]).resize((168, 168), Image.Resampling.BICUBIC)) / 255
    pixels = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)
    with torch.inference_mode():
        expected = transformers.AutoModel.from_pretrained(backbone.MODEL)(pixels[None]).last_hidden_state[0].numpy()
    patches, overall = backbone.photo_tokens(PHOTOS[0], 12)
    found = np.vstack([overall, patches.reshape(-1, 384)])
    error = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert max(error[0], np.median(error)) < (0.08 if allow_bfloat16 else 0.002)


def test_without_the_extra_one_line_says_what_to_do(monkeypatch):
    backbone.weights_folder.cache_clear()
    backbone._weights.cache_clear()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"need the deep extra: .*\[deep\]'$"):
        backbone.photo_tokens(PHOTOS[0], 6)


def test_without_the_weights_one_line_says_what_to_do(weights, tmp_path):
    code = "from fec_lib.scenes.features.backbone import weights_folder; weights_folder()"
    offline = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    run = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert "InputError: the weights of facebook/dinov2-small could not be" in run.stderr.splitlines()[-1]
