"""The one chain of steps from training photos to a model, which the notebooks and `PartsClassifier` both use."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from fec_lib.errors import InputError
from fec_lib.recipe import checked
from fec_lib.scenes.baselines.exemplar_svm import train_exemplars
from fec_lib.scenes.clustering import Clusters, grow_clusters, validation_photos
from fec_lib.scenes.encoding import Encoder
from fec_lib.scenes.features.backbone import all_tokens, pinned
from fec_lib.scenes.features.straightening import have_no_up
from fec_lib.scenes.features.whitening import Whitening, fit_whitening
from fec_lib.scenes.features.windows import Source
from fec_lib.scenes.model import Model
from fec_lib.scenes.patches import Patches, Shelf, select_patches
from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.selection import Choice, Evidence, choose_parts, gather_evidence
from fec_lib.scenes.svm import check_size, fit_svm
from fec_lib.steps import Memo, uncached

TRAINING_STEPS = ("clusters", "evidence", "parts")  # from features to selected parts, as the paper times it


class Training:
    """Each step is a property that runs when first asked for, after the steps that it needs.

    A step's key holds the recipe's settings of its stage and those before, so a later setting never repeats an
    earlier step.

    Parameters
    ----------
    photos : sequence of paths or arrays
        Only training photos come in here.
    labels : array-like
    recipe : SceneRecipe
    seed : int
    memo : Memo
        Where steps are remembered, such as a `Cache`.
    fingerprint : str
        Stands for the photos and their labels in the memo's keys.

    Attributes
    ----------
    recipe : SceneRecipe
        With the backbone's version filled in, and `straighten` set to "always" if "auto" found no up.
    seconds : dict
        The time of each step so far, as first computed.

    Examples
    --------
    >>> photos = list(np.random.default_rng(0).integers(0, 256, (4, 60, 60, 3), np.uint8))
    >>> training = Training(photos, list("aabb"), SceneRecipe("plain", window_cells=2, parts_per_class=3))
    >>> training.vectors.shape
    (4, 30)
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        labels: Sequence | np.ndarray,
        recipe: SceneRecipe,
        seed: int = 0,
        memo: Memo = uncached,
        fingerprint: str = "",
    ) -> None:
        self.classes, self.labels = np.unique(labels, return_inverse=True)
        if len(photos) != len(self.labels):
            raise InputError(f"there are {len(photos)} photos but {len(self.labels)} labels")
        if len(self.classes) < 2:
            raise InputError(f"at least two classes are needed, not {len(self.classes)}")
        if memo is not uncached and not fingerprint:
            raise InputError("a cache needs a fingerprint of the photos and their labels")
        check_size(len(photos), recipe.svm_loss)
        self.photos, self.recipe, self.seed = photos, pinned(recipe), checked("seed", seed, int, 0)
        self.held_out = validation_photos(self.labels, recipe, self.seed)
        self.seconds: dict[str, float] = {}
        self._memo = uncached if callable(recipe.features) else memo  # No key can stand for a function.
        self._fingerprint = fingerprint
        self._shelf: Shelf | None = None
        if recipe.straighten == "auto" and recipe.features == "hog" and self._have_no_up():
            self.recipe = self.recipe.override(straighten="always")

    def _have_no_up(self) -> bool:
        compute = partial(have_no_up, self.photos, self.labels, self.seed)
        answer, self.seconds["up"] = self._memo("scenes.up", (self._fingerprint, self.seed), compute)
        return answer

    def step[T](self, name: str, stage: str, compute: Callable[[], T], also: object = None) -> T:
        """The remembered or computed result of a step in one of the recipe's `STAGES`. `also` joins its key."""
        key = (self._fingerprint, self.seed, self.recipe.settings_up_to(stage), also)
        result, self.seconds[name] = self._memo(f"scenes.{name}", key, compute)
        return result

    def sources_of(self, name: str, photos: Sequence[Photo], fingerprint: str) -> Sequence[Source]:
        """The photos themselves for HOG, whose cells are quicker to compute again than to store."""
        if self.recipe.features == "hog":
            return photos
        key = (fingerprint, self.recipe.settings_up_to("tokens"))
        tokens, self.seconds[name] = self._memo("scenes.tokens", key, partial(all_tokens, photos, self.recipe))
        return [found._replace(photo=photo) for found, photo in zip(tokens, photos)]

    @cached_property
    def sources(self) -> Sequence[Source]:
        """The training photos, or a backbone's tokens for them."""
        return self.sources_of("tokens", self.photos, self._fingerprint)

    @cached_property
    def whitening(self) -> Whitening:
        """The space in which patches are compared."""
        return self.step("whitening", "features", partial(fit_whitening, self.sources, self.recipe, self.seed))

    @cached_property
    def patches(self) -> Patches:
        """Those that pass the sieves."""
        inputs = self.sources, self.recipe, self.whitening, self.seed, self._shelf
        return self.step("patches", "patches", partial(select_patches, *inputs))

    @cached_property
    def clusters(self) -> Clusters:
        """One for each seed."""
        inputs = self.patches, self.labels, self.held_out, self.recipe, self.seed
        return self.step("clusters", "clusters", partial(learner(self.recipe), *inputs))

    @cached_property
    def evidence(self) -> Evidence:
        """What the rule of selection needs to know about each cluster."""
        inputs = self.patches, self.labels, self.clusters, self.recipe, self.seed
        kind = "equation1" if self.recipe.selection == "accuracy" else self.recipe.selection  # these share their counts
        return self.step("evidence", "clusters", partial(gather_evidence, *inputs), {"selection": kind})

    @cached_property
    def choice(self) -> Choice:
        """The clusters that become parts."""
        inputs = self.patches, self.labels, self.clusters, self.evidence, self.recipe, self.seed
        return self.step("parts", "parts", partial(choose_parts, *inputs))

    @cached_property
    def encoder(self) -> Encoder:
        """Turns any photo into its bag of parts."""
        return Encoder(self.recipe, self.whitening, self.choice.parts.centres, self.choice.parts.radii)

    @cached_property
    def vectors(self) -> np.ndarray:
        """The bag of parts of each training photo."""
        self._shelf = Shelf()  # If the patches are still to be drawn, that step leaves its work here.
        encode = self.encoder.encode_all
        return self.step("vectors", "vectors", partial(encode, self._shelf.take(self.sources)))

    @cached_property
    def model(self) -> Model:
        """The parts and the SVM."""
        fit = partial(fit_svm, [self.vectors], self.labels, self.recipe.svm_loss, self.recipe.C)
        svm = self.step("svm", "svm", fit)
        return Model(self.classes, self.choice.parts.labels, self.encoder, svm)


def learner(recipe: SceneRecipe) -> Callable[..., Clusters]:
    """The function that turns a recipe's seeds into detectors.

    Parameters
    ----------
    recipe : SceneRecipe

    Examples
    --------
    >>> learner(SceneRecipe("plain")).__name__
    'grow_clusters'
    """
    return grow_clusters if recipe.learner == "fec" else train_exemplars
