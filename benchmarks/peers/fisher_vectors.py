#!/usr/bin/env python3
"""Peer: the best classical method, dense RootSIFT + improved Fisher vectors. Usage: fisher_vectors.py DATASET..."""

import sys
import time

import cv2
import numpy as np
from joblib import Parallel, delayed
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from splits import mean_class_accuracy, split

cv2.setNumThreads(1)


def dense_sift(path):
    image = Image.open(path).convert("L")
    descriptors, places = [], []
    for side in (300, 212, 150):
        scale = side / min(image.size)
        gray = np.asarray(image.resize((round(image.width * scale), round(image.height * scale)), Image.BILINEAR))
        points = [(x, y) for y in range(12, gray.shape[0] - 12, 8) for x in range(12, gray.shape[1] - 12, 8)]
        found = cv2.SIFT_create().compute(gray, [cv2.KeyPoint(x, y, 4, 0) for x, y in points])[1]
        descriptors.append(found.astype("u1"))
        places.append(np.float32(points) / np.float32(gray.shape[::-1]) - 0.5)
    return np.concatenate(descriptors), np.concatenate(places)


def root(descriptors):
    return np.sqrt(descriptors / np.float32(descriptors.sum(1, keepdims=True) + 1))


def fisher(x, gmm):
    mean, precision, weight = (a.astype("f") for a in (gmm.means_, 1 / gmm.covariances_, gmm.weights_))
    log = x @ (mean * precision).T - 0.5 * (x * x) @ precision.T
    log += np.log(weight) + 0.5 * (np.log(precision) - mean * mean * precision).sum(1)
    q = np.exp(np.maximum(log - log.max(1, keepdims=True), -30))
    q /= q.sum(1, keepdims=True)
    s0, s1, s2 = q.sum(0)[:, None], q.T @ x, q.T @ (x * x)
    first = (s1 - mean * s0) * np.sqrt(precision / weight[:, None])
    second = ((s2 - 2 * mean * s1 + mean * mean * s0) * precision - s0) / np.sqrt(2 * weight[:, None])
    v = np.concatenate([first.ravel(), second.ravel()])
    v = np.sign(v) * np.sqrt(np.abs(v))
    return v / np.linalg.norm(v)


for name in sys.argv[1:]:
    start, rng = time.time(), np.random.default_rng(0)
    (train, y), (test, truth) = split(name, "Train"), split(name, "Test")
    sifts = Parallel(2, prefer="threads")(delayed(dense_sift)(p) for p in train + test)
    picks = [(d[i], at[i]) for d, at in sifts[: len(train)] for i in [rng.choice(len(d), 60000 // len(train))]]
    sample = [np.concatenate(part) for part in zip(*picks)]
    pca = PCA(80, random_state=0).fit(root(sample[0]))

    def local(descriptors, places):
        return np.hstack([pca.transform(root(descriptors)), places]).astype("f")

    gmm = GaussianMixture(256, covariance_type="diag", max_iter=20, tol=0.05, init_params="k-means++", random_state=0)
    gmm.fit(local(*sample).astype("d"))
    vectors = np.stack([fisher(local(*s), gmm) for s in sifts])
    gram = vectors @ vectors[: len(train)].T
    svm = OneVsRestClassifier(SVC(kernel="precomputed", C=10)).fit(gram[: len(train)], y)
    print(
        name,
        f"{mean_class_accuracy(truth, svm.predict(gram[len(train) :])):.1f} % in {time.time() - start:.0f} s",
        flush=True,
    )
