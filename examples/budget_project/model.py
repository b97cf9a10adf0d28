"""A small digit classifier, whose memory footprint the tests watch. Run it to save the model."""

import sys

import joblib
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


if __name__ == "__main__":
    joblib.dump(build(), sys.argv[1])
