"""The settings of the scene pipeline, and the two recipes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fec_lib.errors import InputError
from fec_lib.recipe import Recipe, look_up, setting

BACKBONE_C = 4.0  # a backbone's tokens are less noisy than HOG, so the SVM may follow them more closely
MOST_CELLS_ACROSS = 128  # four times what `improved` uses; memory for one photo grows as its square

# The pipeline's stages in order, and the settings that each is the first to read. A setting that is not listed counts
# as read by the first, so forgetting one here can cost time but never gives a stale result.
STAGES = {
    "tokens": (),
    "features": (
        *("straighten", "short_side", "smallest_patch", "size_ratio", "patch_sizes", "window_cells"),
        *("normalisation", "texture", "colour", "centred", "whitened_dimensions"),
    ),
    "patches": ("patches_per_photo", "duplicate_distance", "edge_band"),
    "clusters": ("validation", "learner", "seeds_per_class", "rounds", "neighbours", "converge", "one_per_photo"),
    "parts": ("selection", "m_factor", "n_factor", "max_overlap", "parts_per_class", "repulsion"),
    "vectors": ("response", "mirror_grid", "global_token"),
    "svm": ("svm_loss", "C"),
}


@dataclass(frozen=True)
class SceneRecipe(Recipe):
    """Every setting of the scene pipeline. Take one from `scene_recipe`.

    A saved model that lacks a setting gets the default below, so a default must never change.
    """

    features: str | Callable = setting("hog", "hog, dinov2, or a Hugging Face model by name or folder")  # noqa: RUF009
    revision: str = setting("", "backbone: the version of its weights; training fills in the present one")
    tokens_across: int = setting(12, "backbone: tokens along each side of a photo", 4, 37)
    eight_bit: bool = setting(False, "backbone: multiply in 8 bits on a CPU, which is faster, rather than in 16")
    inner_layers: bool = setting(False, "backbone: the global token also holds the mean tokens of the deeper layers")

    straighten: Literal["never", "auto", "always"] = setting(
        "never", "HOG: turn each photo until its main edges are level; auto does if the training photos have no up"
    )
    short_side: int = setting(300, "the photo's short side, in the pixels in which patches are measured", 32, 1000)
    smallest_patch: int = setting(80, "side of the smallest patch, in pixels", 16, 1000)
    size_ratio: float = setting(1.5, "side of each patch size over that of the last", 1.05, 4)
    patch_sizes: int = setting(4, "number of patch sizes", 1, 12)
    window_cells: int = setting(6, "cells, or tokens, along the side of a patch", 1, 12)
    normalisation: Literal["blocks", "roots"] = setting("blocks", "HOG's clipped blocks, or square roots of shares")
    texture: bool = setting(False, "add local ternary patterns and contrast to each cell")
    colour: bool = setting(False, "add its mean colour to each cell")
    centred: bool = setting(False, "subtract a patch's mean value, so that near patches are those that correlate")
    whitened_dimensions: int = setting(0, "whiten patches to this many dimensions; 0 leaves them as they are", 0, 1024)

    patches_per_photo: int = setting(240, "windows drawn from a photo, before any are dropped", 1, 10_000)
    duplicate_distance: float = setting(0.01, "city-block distance under which a photo's patches are duplicates", 0)
    edge_band: float = setting(0.5, "share of patches kept, around the photo's median edge density", 0.01, 1)

    validation: bool = setting(True, "keep half of the training photos out of the clusters, only to score them")
    learner: Literal["fec", "exemplar_svm"] = setting("fec", "what turns a seed into a detector")
    seeds_per_class: int = setting(400, "patches of each class that get to seed a cluster; 0 is all of them", 0)
    rounds: int = setting(2, "rounds of growth; 0 keeps the bare seed, with one radius for all", 0, 20)
    neighbours: int = setting(10, "patches added in each round", 1, 100)
    converge: bool = setting(False, "after the rounds, move the centre until its members stop changing")
    one_per_photo: bool = setting(False, "take at most one member of a cluster from each photo")

    selection: Literal["equation1", "accuracy", "coverage", "random"] = setting("equation1", "how parts are chosen")
    m_factor: float = setting(1.0, "multiplies the fitted M of Equation 1", 1e-6, 1e6)
    n_factor: float = setting(1.0, "multiplies the fitted N of Equation 1", 1e-6, 1e6)
    max_overlap: float = setting(
        1.0, "skip a cluster that shares more than this part of its members with a better one", 0, 1
    )
    parts_per_class: int = setting(50, "parts kept for each class", 1, 2000)
    repulsion: float = setting(0.0, "how far a part is pushed away from its look-alikes in other classes", 0, 0.9)

    response: Literal["cosine", "depth", "inside"] = setting(
        "cosine", "a part's answer to a window: squared cosine, radius minus distance, or 1 inside its ball"
    )
    mirror_grid: bool = setting(False, "average the left and right quarters, as a mirrored photo is the same scene")
    global_token: bool = setting(True, "backbone: join the parts with the backbone's global token")

    svm_loss: Literal["hinge", "squares"] = setting("hinge", "the usual linear SVM, or the least-squares one")
    C: float = setting(10.0, "the SVM's penalty on errors, for features of total variance 1", 1e-4, 1e4)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_pretrained = self.features != "hog" and not callable(self.features)
        if is_pretrained and self.window_cells > self.tokens_across:
            raise InputError(f"window_cells ({self.window_cells}) must not exceed tokens_across ({self.tokens_across})")
        if self.smallest_patch > self.short_side:
            raise InputError(f"smallest_patch ({self.smallest_patch}) must not exceed short_side ({self.short_side})")
        if self.cells_across()[0] > MOST_CELLS_ACROSS:
            raise InputError(f"window_cells x short_side / smallest_patch must not exceed {MOST_CELLS_ACROSS} cells")

    def patch_sides(self) -> list[float]:
        """In pixels. A patch is never larger than the short side.

        >>> RECIPES["paper"].patch_sides()
        [80.0, 120.0, 180.0, 270.0]
        """
        sides = (self.smallest_patch * self.size_ratio**i for i in range(self.patch_sizes))
        return sorted({min(side, float(self.short_side)) for side in sides})

    def cells_across(self) -> list[int]:
        """Cells along the photo's short side, for each patch size."""
        return [round(self.window_cells * self.short_side / side) for side in self.patch_sides()]

    def settings_up_to(self, stage: str) -> dict[str, Any]:
        """The settings that one of `STAGES` or an earlier one can read, sorted by name.

        >>> "C" in RECIPES["paper"].settings_up_to("parts")
        False
        """
        stages = list(STAGES)
        later = {name for after in stages[stages.index(stage) + 1 :] for name in STAGES[after]}
        return self.settings(*sorted(set(self.setting_names()) - later))

    @property
    def grows(self) -> bool:
        """Whether a cluster is more than its bare seed."""
        return self.rounds > 0 or self.converge

    @property
    def title(self) -> str:
        """The name, marked if any setting has been overridden."""
        plain = RECIPES.get(self.name, self)
        if self.differences(plain) == {"straighten": "always"}:
            return f"{self.name} (straightened)"
        return self.name if self == plain else f"{self.name} (modified)"


RECIPES = {
    "paper": SceneRecipe(
        "paper",
        short_side=450,
        window_cells=4,
        centred=True,
        seeds_per_class=0,
        max_overlap=0.1,
        response="depth",
        svm_loss="squares",
        C=4,
    ),
    "improved": SceneRecipe(
        "improved",
        eight_bit=True,
        inner_layers=True,
        straighten="auto",
        smallest_patch=40,
        size_ratio=1.4,
        patch_sizes=6,
        window_cells=3,
        normalisation="roots",
        texture=True,
        colour=True,
        whitened_dimensions=128,
        edge_band=1,
        validation=False,
        seeds_per_class=1200,
        neighbours=5,
        one_per_photo=True,
        selection="coverage",
        repulsion=0.4,
        mirror_grid=True,
        svm_loss="squares",
        C=1.25,
    ),
}


def scene_recipe(name: str, **changes: Any) -> SceneRecipe:
    """A recipe by name, with some settings changed.

    Parameters
    ----------
    name : {"paper", "improved"}
    **changes
        Settings by name. `None` keeps the recipe's value, but with a backbone `C` is then `BACKBONE_C`.

    Examples
    --------
    >>> scene_recipe("paper", rounds=3, C=None).title
    'paper (modified)'
    """
    if changes.get("features") not in (None, "hog") and changes.get("C") is None:
        changes["C"] = BACKBONE_C
    return look_up(RECIPES, name, **changes)
