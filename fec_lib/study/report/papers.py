"""How a report introduces each paper."""

from typing import NamedTuple


class Paper(NamedTuple):
    method: str
    citation: str
    idea: str


PAPERS = {
    "scenes": Paper(
        "Fast Exemplar Clustering",
        "Angran Lin, Xuhui Jia and Kwok Ping Chan, “Fast Discovery of Discriminative Mid-level Patches”, 2015.",
        "To find the image patches that tell scene classes apart, let each patch gather its nearest neighbours twice, "
        "where earlier methods train a support vector machine (SVM) for it.",
    ),
    "lidar": Paper(
        "Boost-clustering",
        "P. Ramzi and F. Samadzadegan, “Complex Scene Analysis in Urban Areas Based on an Ensemble Clustering Method "
        "Applied on LiDAR Data”, CMRT09, 2009.",
        "To split an airborne laser scan into ground, vegetation and buildings without labels, cluster it many times, "
        "each time attending more to the points that were unclear, and let the rounds vote.",
    ),
}
