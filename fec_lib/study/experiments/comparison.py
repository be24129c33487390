"""What the two notebooks that compare scene methods share: the splits, and results pooled over them."""

from fec_lib.recipe import checked
from fec_lib.scenes.evaluation import Result, Trial, evaluate, evaluate_baseline
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.study.claims import Interval, accuracy_gap
from fec_lib.study.experiments.scene_study import SceneStudy

_FOLDS = 5


class Comparison:
    """`paper` and `improved`, and the pair that the exemplar SVM is judged on: itself, and FEC on the same seeds."""

    def __init__(self, study: SceneStudy, fold: int, splits: int, exemplar_seeds: int) -> None:
        self.seed, self.memo = study.seed, study.page.memo
        self.datasets = [study.fold((fold + k) % _FOLDS) for k in range(checked("splits", splits, int, 1, _FOLDS))]
        self.paper, self.improved = study.recipe("paper"), study.recipe("improved")
        limits = filter(None, [checked("exemplar_seeds", exemplar_seeds, int, 0), self.paper.seeds_per_class])
        self.same_seeds = self.paper.override(seeds_per_class=min(limits, default=0))
        self.exemplar_svm = self.same_seeds.override(learner="exemplar_svm")

    def each(self, method: SceneRecipe | str, joined_with: SceneRecipe | None = None) -> list[Result]:
        """The result of a recipe, or of a baseline by name, on each split."""
        if isinstance(method, str):
            return [evaluate_baseline(data, method, self.seed, self.memo, joined_with) for data in self.datasets]
        return [evaluate(data, method, self.seed, self.memo) for data in self.datasets]

    def pooled(self, method: SceneRecipe | str, joined_with: SceneRecipe | None = None) -> Result:
        return Result.pooled(self.each(method, joined_with))

    def gap(self, first: SceneRecipe | Result, second: SceneRecipe | Result) -> Interval:
        """Points by which the first is more accurate, paired photo by photo over all the splits."""
        one, other = (method if isinstance(method, Result) else self.pooled(method) for method in (first, second))
        return accuracy_gap(one.right, other.right, one.truth)

    def seeds(self, recipe: SceneRecipe) -> int:
        """How many seeds the recipe trains on the first split."""
        return len(Trial(self.datasets[0], recipe, self.seed, self.memo).clusters)
