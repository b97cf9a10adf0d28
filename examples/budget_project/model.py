"""A small digit classifier, whose memory footprint the tests watch."""

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

COMPONENTS = 16


def build():
    images, labels = load_digits(return_X_y=True)
    steps = [
        ("reduce", PCA(COMPONENTS, svd_solver="full")),
        ("classify", KNeighborsClassifier(algorithm="brute")),
    ]
    return Pipeline(steps).fit(images, labels)
