import numpy as np
import pytest

from fec_lib import InputError
from fec_lib.scenes.evaluation import Result
from fec_lib.scenes.recipes import scene_recipe
from fec_lib.study.experiments.scene_study import SceneStudy, accuracy_table
from fec_lib.study.running.parameters import begin_parameters


@pytest.fixture
def study(tmp_path):
    def start(**given):
        namespace = {}
        begin_parameters(namespace)
        namespace |= {"out": str(tmp_path), "photos_per_class": 10} | given
        return SceneStudy("test", namespace, splits=1)

    return start


def test_the_example_class_is_taken_by_name_or_number(study):
    assert [study(example_class=given).example for given in ("", "library", 3)] == [0, 2, 3]


def test_overrides_reach_both_recipes_and_mark_them(study):
    plain, changed = study(), study(recipes=" paper", rounds=7, one_per_photo="false")
    assert [recipe.title for recipe in plain.recipes.values()] == ["paper", "improved"] and plain.main == "improved"
    assert list(changed.recipes) == ["paper"] and changed.main == "paper"
    other = changed.recipe("improved")
    assert (other.title, other.rounds, other.one_per_photo) == ("improved (modified)", 7, False)


def test_a_backbone_gets_the_same_recipe_as_in_the_estimator(study):
    chosen = study(recipes="improved", features="dinov2").recipes["improved"]
    assert chosen == scene_recipe("improved", features="dinov2")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"seed": -1}, "seed must be"),
        ({"recipes": "paper,best"}, "not 'best'"),
        ({"parts_per_class": "many"}, "parts_per_class must be"),
        ({"example_class": "kichen"}, "did you mean 'kitchen'"),
        ({"example_class": 5}, "example_class must be from 0 to 4"),
        ({"fold": 9}, "fold must be"),
        ({"data": 2024}, "2024"),
        ({"part_per_class": 3}, "unknown parameter 'part_per_class'"),
    ],
)
def test_a_bad_parameter_is_named_before_anything_is_written(study, tmp_path, given, cause):
    with pytest.raises(InputError, match=cause) as error:
        study(**given)
    assert "\n" not in str(error.value) and not list(tmp_path.iterdir())


def test_a_notebooks_own_parameters_are_recorded(study, tmp_path):
    study(splits=2)
    assert '"splits": 2' in (tmp_path / "records/test.json").read_text()


def test_the_held_out_part_comes_from_the_training_photos_alone(study):
    whole = study(photos_per_class=None)
    part, capped = whole.without_test_photos(), whole.without_test_photos(3)
    assert sorted(part.train + part.test) == sorted(whole.dataset.train)
    assert [photo.parent.name for photo in part.test] == list(part.test_labels)
    assert set(part.test_labels) == set(part.train_labels) and 0.2 < len(part.test) / len(whole.dataset.train) < 0.3
    assert capped.test == part.test and len(capped.train) == 3 * len(part.classes)
    assert len({data.train_fingerprint for data in (whole.dataset, part, capped)}) == 3


def test_a_sweep_repeats_only_what_its_parameter_affects(study):
    small = study(recipes="improved", patch_sizes=1, smallest_patch=100, seeds_per_class=20)
    small.dataset.test.clear()  # so that any use of them would fail
    table = small.sweep("parts_per_class", "1, 4")
    assert table.parts_per_class.tolist() == [1, 4] and set(table.method) == {"improved"}
    steps = [stage["step"] for stage in small.page.memo.stages.values()]
    assert (steps.count("scenes.clusters"), steps.count("scenes.parts")) == (1, 2)


@pytest.mark.parametrize(("name", "values"), [("fold", "1"), ("C", "1,much"), ("rounds", "1,-1"), ("seed", "1,None")])
def test_a_bad_sweep_is_refused_before_any_work(study, name, values):
    idle = study()
    with pytest.raises(InputError, match=name):
        idle.sweep(name, values)
    assert "scenes.result" not in [stage["step"] for stage in idle.page.memo.stages.values()]


def test_the_accuracy_table_is_the_mean_over_classes():
    table = accuracy_table({"paper": Result(np.array(list("aaab")), np.array(list("aaaa")), 1.234)})
    assert list(table) == ["method", "accuracy", "low", "high", "seconds"]
    method, accuracy, low, high, seconds = table.iloc[0]
    assert (method, accuracy, seconds) == ("paper", 50, 1.23) and low < 50 < high
