"""Pictures of the photos, and of the patches drawn from one."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from fec_lib.scenes.crops import COLOURS, crop, framed, opened
from fec_lib.scenes.dataset import Dataset
from fec_lib.scenes.features.windows import Windows
from fec_lib.scenes.patches import FATES, FEW_EDGES, KEPT, MANY_EDGES, Sieved
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.plots.sheets import Strip, Thumbnail, hog_picture, sheet


def class_samples(dataset: Dataset, classes: Sequence[str] | np.ndarray) -> Figure:
    """The paper's Figure 5: the first training photos of each class."""
    firsts = {name: np.flatnonzero(dataset.train_labels == name)[:4] for name in classes}
    return sheet(
        [Strip(name, [Thumbnail(framed(dataset.train[i], 82)) for i in own]) for name, own in firsts.items()], 2
    )


def window_sizes(windows: Windows, around: np.ndarray) -> Figure:
    """The window of each size that is nearest to a box, with its HOG."""
    image, boxes, recipe = Image.fromarray(windows.pixels), windows.grid.boxes, windows.recipe
    heights = (boxes[:, 3] - boxes[:, 1]).round(4)
    off_centre = np.abs(boxes[:, :2] + boxes[:, 2:] - around[:2] - around[2:]).sum(1)
    nearest_first = np.argsort(off_centre, kind="stable")
    first_of_each_size = np.unique(heights[nearest_first], return_index=True)[1]
    chosen = boxes[nearest_first[first_of_each_size]][: len(COLOURS)]
    crops = [Thumbnail(crop(image, box, colour, 140)) for box, colour in zip(chosen, COLOURS)]
    hogs = [Thumbnail(hog_picture([crop(image, box)], recipe.window_cells, 140)) for box in chosen]
    seed = [Thumbnail(framed(image, 215, [around]), "The seed"), Thumbnail(framed(image, 215, chosen), "The windows")]
    whole = Strip("One window of each size, around the seed", seed)
    return sheet([whole, Strip("The patches", crops), Strip("Their HOG", hogs)])


def edge_band(photo: Photo, edge_map: np.ndarray, sieved: Sieved, density: np.ndarray) -> Figure:
    """The paper's Figure 2: a photo's edges, and patches from across the range of each fate."""
    image, lines = opened(photo), Image.fromarray(~edge_map).convert("RGB")
    strips = [
        Strip("(a) The photo and its Canny edges", [Thumbnail(framed(image, 270)), Thumbnail(framed(lines, 270))])
    ]
    for letter, fate in zip("bcd", (FEW_EDGES, MANY_EDGES, KEPT)):
        met = np.flatnonzero(sieved.fates == fate)
        met = met[np.argsort(density[met], kind="stable")]
        thumbnails = []
        for i in met[np.linspace(0, len(met) - 1, min(5, len(met))).astype(int)]:
            box = sieved.boxes[i]
            thumbnails += [
                Thumbnail(crop(image, box, side=88)),
                Thumbnail(crop(lines, box, "#dddddd", 88), f"{density[i]:.1%}"),
            ]
        strips.append(Strip(f"({letter}) {FATES[fate].capitalize()} ({len(met)})", thumbnails))
    return sheet(strips)
