import pytest
from model import build

from memdig.testing import assert_footprint


@pytest.fixture(scope="module")
def classifier():
    return build()


def test_fits_the_device(classifier):
    assert_footprint(classifier, "1 MiB", paths={".steps[0]": "64 KiB"})


def test_has_not_grown(classifier, footprint):
    footprint.check(classifier, "classifier")
