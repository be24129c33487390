#!/usr/bin/env python3
"""Peer: what a user would pick today, a linear probe on DINOv2-small. Usage: dinov2_probe.py DATASET...

$SIDE is the photos' side in pixels, 224 by default. At 168 it sees as many tokens as our default does.
"""

import os
import sys
import time

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.svm import LinearSVC
from splits import mean_class_accuracy, split
from transformers import AutoModel

model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
SIDE = int(os.environ.get("SIDE", 224))
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def embed(paths):
    rows = []
    for i in range(0, len(paths), 16):
        batch = np.stack(
            [ImageOps.fit(Image.open(p).convert("RGB"), (SIDE, SIDE), Image.BICUBIC) for p in paths[i : i + 16]]
        )
        pixels = torch.from_numpy((batch.astype("f") / 255 - MEAN) / STD).permute(0, 3, 1, 2)
        with torch.inference_mode():
            tokens = model(pixel_values=pixels).last_hidden_state
        unit = torch.nn.functional.normalize
        rows.append(torch.cat([unit(tokens[:, 0]), unit(tokens[:, 1:].mean(1))], 1).numpy())
    return np.concatenate(rows)


for root in sys.argv[1:]:
    start = time.time()
    (train, y), (test, truth) = split(root, "Train"), split(root, "Test")
    predicted = LinearSVC().fit(embed(train), y).predict(embed(test))
    print(root, f"{mean_class_accuracy(truth, predicted):.1f} % in {time.time() - start:.0f} s", flush=True)
