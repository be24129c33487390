"""`PartsClassifier` beside the peers, each from files to answer in a fresh process."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.stopwatch import Timing, run_python
from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.study.claims import paired_interval

Sides = Mapping[str, Sequence[tuple[Path, str]]]  # the photos and classes of "Train" and "Test"

# What a user would write. Like the peers, it takes a folder with MIT Indoor 67's layout and prints its accuracy.
_FIT_AND_PREDICT = """
import sys
from pathlib import Path
import numpy as np
from fec_lib import PartsClassifier

root = Path(sys.argv[1])
train, test = ((root / f"{side}Images.txt").read_text().splitlines() for side in ("Train", "Test"))
labels, truth = (np.array([line.split("/")[0] for line in lines]) for lines in (train, test))
classifier = PartsClassifier(features=sys.argv[2]).fit([root / "Images" / line for line in train], labels)
answers = classifier.predict([root / "Images" / line for line in test])
print(100 * np.mean([np.mean(answers[truth == label] == label) for label in set(truth)]), "%")
"""
# Each kind of features races these peers: a title, a script and its environment.
PEERS: dict[str, list[tuple[str, str, dict[str, str]]]] = {
    "hog": [("Fisher vectors", "fisher_vectors.py", {})],
    "dinov2": [
        ("probe, 256 tokens", "dinov2_probe.py", {"SIDE": "224"}),
        ("probe, 144 tokens like ours", "dinov2_probe.py", {"SIDE": "168"}),
    ],
}


def fit_and_predict(folder: Path, features: str = "hog") -> Timing:
    return run_python("-c", _FIT_AND_PREDICT, folder, features)


def warm_up(bench: Bench, scratch: Path) -> None:
    few = load_dataset(next(iter(bench.scene_sets.values())), photos_per_class=3, memo=bench.memo)
    folder = link_photos(scratch, as_one([few]))
    for features in ["hog", "dinov2"] if find_spec("torch") else ["hog"]:
        fit_and_predict(folder, features)


def races(bench: Bench, splits: int, slow_splits: int, backbone_sets: Sequence[str] = ()) -> pd.DataFrame:
    """A row for each race and split. The backbone, on `backbone_sets`, and the joined sets get `slow_splits`."""
    names = bench.by_size()
    plan = [("hog", [name], splits) for name in names]
    if len(joined := [name for name in names if name != "uc_merced"]) > 1:  # As large as the paper's experiment.
        plan.append(("hog", joined, slow_splits))
    if find_spec("torch"):
        plan += [("dinov2", [name], slow_splits) for name in names if name in backbone_sets]
    rows = []
    for features, sets, count in plan:
        for fold in range(count):
            datasets = [bench.split(name, fold) for name in sets]
            title = sets[0] if len(sets) == 1 else f"{sum(len(data.classes) for data in datasets)} classes"
            timings = bench.measured((features, sets, fold), partial(_race, bench.peers, as_one(datasets), features))
            ours = timings.pop("ours")
            rows += [
                (
                    features,
                    title,
                    peer,
                    fold,
                    ours.accuracy,
                    theirs.accuracy,
                    ours.seconds,
                    theirs.seconds,
                    ours.gigabytes,
                )
                for peer, theirs in timings.items()
            ]
    columns = ["features", "data set", "peer", "split", "ours", "theirs", "our s", "their s", "our GB"]
    return pd.DataFrame(rows, columns=columns)


def summary(each: pd.DataFrame) -> pd.DataFrame:
    """The means over splits, with our lead in points, paired by split, and our share of the peer's time."""
    groups = each.groupby(["features", "data set", "peer"], sort=False)
    table = groups.mean().drop(columns="split").round(2)
    leads = [paired_interval(group["ours"], group["theirs"]) for _, group in groups]
    intervals = [f" ({lead.low:+z.1f} to {lead.high:+z.1f})" if np.isfinite(lead.low) else "" for lead in leads]
    table.insert(2, "lead", [f"{lead.estimate:+z.1f}{interval}" for lead, interval in zip(leads, intervals)])
    table.insert(3, "share of its time", (table["our s"] / table["their s"]).round(2))
    return table.assign(splits=groups.size()).reset_index()


def _race(peers: Path, sides: Sides, features: str, scratch: Path) -> dict[str, Timing]:
    folder = link_photos(scratch, sides)
    timings = {"ours": fit_and_predict(folder, features)}
    for title, script, environment in PEERS[features]:
        if (peers / script).exists():
            timings[title] = run_python("-B", peers / script, folder, environment=environment)
    return timings


def link_photos(folder: Path, sides: Sides) -> Path:
    """A data set in MIT Indoor 67's layout, made of links."""
    for side, photos in sides.items():
        lines = [f"{label}/{side}_{number:06}{photo.suffix}" for number, (photo, label) in enumerate(photos)]
        for line, (photo, _) in zip(lines, photos):
            (folder / "Images" / line).parent.mkdir(parents=True, exist_ok=True)
            (folder / "Images" / line).symlink_to(photo.resolve())
        (folder / f"{side}Images.txt").write_text("\n".join(lines))
    return folder


def as_one(datasets: Sequence[Dataset]) -> Sides:
    """One or more data sets together, with each class prefixed by its set."""
    return {
        "Train": [(p, f"{data.name}_{label}") for data in datasets for p, label in zip(data.train, data.train_labels)],
        "Test": [(p, f"{data.name}_{label}") for data in datasets for p, label in zip(data.test, data.test_labels)],
    }
