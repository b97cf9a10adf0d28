import os

import pytest

from memdig._runtime.stacks import Frame, Started, place_of


def frames(*files):
    return [Frame(file.replace("/", os.sep), 7, "work") for file in files]


TORCH = "/env/site-packages/torch/linear.py"


@pytest.mark.parametrize(
    ("stack", "label"),
    [
        (frames(TORCH, "train.py"), "train.py:7"),
        (frames("/env/site-packages/numpy/core.py", TORCH), f"{frames(TORCH)[0].file}:7"),
        (frames(TORCH, "<frozen importlib._bootstrap>", TORCH), "imports"),
        (frames("/env/site-packages/torchvision/io.py"), None),
    ],
)
def test_a_package_that_was_run_has_the_line_only_where_the_user_has_none(stack, label):
    assert place_of(stack, Started(package="torch"), is_main=True).label == label


def test_a_string_is_the_user_s_program_only_in_the_main_thread():
    stack = [Frame("<string>", 2, "<module>")]
    places = [place_of(stack, Started(), is_main=is_main) for is_main in (True, False)]
    assert [place.line for place in places] == ["<string>:2", None]
