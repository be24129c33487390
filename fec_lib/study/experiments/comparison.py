"""What the two notebooks that compare scene methods share: the splits, the readings, and paired gaps."""

from collections.abc import Iterable

from fec_lib.recipe import checked
from fec_lib.scenes.dataset import FOLDS
from fec_lib.scenes.evaluation import Result, evaluate, evaluate_baseline
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.study.claims import Interval, accuracy_gap
from fec_lib.study.experiments.scene_study import SceneStudy
from fec_lib.study.experiments.variants import Variant, evaluate_together, trained

# How each reading of the FEC paper differs from `paper`.
READINGS: dict[str, dict] = {
    "barest": {"response": "inside", "max_overlap": 1},
    "paper": {},
    "whitened": {"whitened_dimensions": 128, "centred": False},  # whitening has its own centring
}


class Comparison:
    """Runs methods on the same splits of a data set.

    Parameters
    ----------
    study : SceneStudy
    fold : int
        The first split.
    splits : int
        How many, from `fold` on.
    exemplar_seeds : int
        Seeds per class for the exemplar SVM, and for FEC beside it. 0 gives both as many as `paper`.

    Attributes
    ----------
    paper, improved : SceneRecipe
        With the study's overrides.
    readings : dict
        The recipe of each of `READINGS`.

    Examples
    --------
    >>> runs = Comparison(study, fold=0, splits=3, exemplar_seeds=100)  # doctest: +SKIP
    >>> runs.gap(runs.improved, runs.paper)  # doctest: +SKIP
    """

    def __init__(self, study: SceneStudy, fold: int, splits: int, exemplar_seeds: int) -> None:
        self.seed, self.memo = study.seed, study.page.memo
        self.datasets = [study.fold((fold + k) % FOLDS) for k in range(checked("splits", splits, int, 1, FOLDS))]
        self.paper, self.improved = study.recipe("paper"), study.recipe("improved")
        self.readings = {name: self.paper.override(**changes) for name, changes in READINGS.items()}
        caps = checked("exemplar_seeds", exemplar_seeds, int, 0), self.paper.seeds_per_class
        self.exemplar_seeds = min((cap for cap in caps if cap), default=0)  # 0 is no cap
        self.same_seeds = self.paper.override(seeds_per_class=self.exemplar_seeds)
        self.exemplar_svm = self.same_seeds.override(learner="exemplar_svm")

    def each(self, method: SceneRecipe | str, joined_with: SceneRecipe | None = None) -> list[Result]:
        """The result of a recipe, or of a baseline by name, on each split."""
        if isinstance(method, str):
            return [evaluate_baseline(data, method, self.seed, self.memo, joined_with) for data in self.datasets]
        return [evaluate(data, method, self.seed, self.memo) for data in self.datasets]

    def pooled(self, method: SceneRecipe | str, joined_with: SceneRecipe | None = None) -> Result:
        """The same as one result."""
        return Result.pooled(self.each(method, joined_with))

    def together(self, variants: Iterable[Variant]) -> dict[Variant, Result]:
        """The pooled result of each of many variants, which share their work and so are not timed."""
        variants = list(variants)
        by_split = [evaluate_together(data, variants, self.seed, self.memo) for data in self.datasets]
        return {variant: Result.pooled([results[variant] for results in by_split]) for variant in variants}

    def gap(self, first: SceneRecipe | Result, second: SceneRecipe | Result) -> Interval:
        """Points by which the first is more accurate, paired photo by photo. A photo counts once over the splits."""
        one, other = (method if isinstance(method, Result) else self.pooled(method) for method in (first, second))
        return accuracy_gap(one.right, other.right, one.truth, one.photos)

    def seeds(self, recipe: SceneRecipe) -> int:
        """How many seeds the recipe trains on the first split."""
        return trained(self.datasets[0], recipe, self.seed, self.memo).seeds
