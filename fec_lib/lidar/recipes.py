"""The two LiDAR recipes."""

from dataclasses import dataclass
from typing import Literal

from fec_lib.recipe import Recipe, setting


@dataclass(frozen=True)
class LidarRecipe(Recipe):
    terrain: bool = setting(False, "Find ground with the terrain filter, and measure heights from it")
    lidar_features: Literal["pulses", "geometry"] = setting(
        "pulses", "The paper's two rasters of first and last pulses, or measures of each point's shape and surroundings"
    )
    clusters: int = setting(3, "Clusters to find; each is then named", 2, 200)
    sample_power: float = setting(1.0, "Sample by frequency to this power; under 1, rare things get clusters too", 0, 1)
    vote: Literal["clusters", "classes"] = setting(
        "clusters", "The rounds vote on clusters, which are then named; or each names its own, and votes on classes"
    )
    boost_rounds: int = setting(10, "Rounds of boosting; 0 runs the base clusterer once, alone", 0, 200)
    base: Literal["kmeans", "fuzzy"] = setting("kmeans", "The base clusterer: k-means or fuzzy c-means")
    quality: Literal["corrected", "printed"] = setting("corrected", "CQ as 1 - good + bad, or as printed: - bad")
    certainty: float = setting(0.95, "geometry: the chance from which the rules are believed without a vote", 0.5, 0.99)
    lean: float = setting(0.0, "geometry: added to the rules' log odds of building; above 0 finds more of them", -5, 5)


RECIPES = {
    "paper": LidarRecipe("paper"),
    "improved": LidarRecipe(
        "improved",
        terrain=True,
        lidar_features="geometry",
        clusters=60,
        sample_power=0.5,
        vote="classes",
        boost_rounds=12,
    ),
}
